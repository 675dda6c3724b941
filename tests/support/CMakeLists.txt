# Names no form of libcairn, so that a test can link either: LIBRARIES test_support cairn_static.
add_library(test_support STATIC channel.c check.c queries.c random.c rank.c scratch.c shards.c threads.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC cairn_headers deps::cmocka Threads::Threads)
