cairn_add_folder_tests(hash INTERNAL)
target_link_libraries(test_base_hash PRIVATE deps::xxhash)
