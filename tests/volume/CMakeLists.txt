cairn_add_folder_tests(directory INTERNAL LABELS threads)
target_sources(test_volume_directory PRIVATE suite.c)

if(CAIRN_HAVE_S3)
  add_executable(test_volume_bucket bucket.c suite.c)
  target_link_libraries(test_volume_bucket PRIVATE test_support cairn_static)
  add_dependencies(threaded_tests test_volume_bucket)
  cairn_add_bucket_test(volume_bucket COMMAND $<TARGET_FILE:test_volume_bucket> LABELS threads)
endif()
