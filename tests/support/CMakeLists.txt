# Links no form of libcairn, so that a test can choose: LIBRARIES test_support cairn_static.
add_library(test_support STATIC channel.c check.c cluster.c files.c long_run.c queries.c random.c
                                rank.c scratch.c shards.c storm.c threads.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(test_support PUBLIC TEST_IS_EMULATED=$<BOOL:${CMAKE_CROSSCOMPILING}>)
target_link_libraries(test_support PUBLIC cairn_headers deps::cmocka Threads::Threads)
