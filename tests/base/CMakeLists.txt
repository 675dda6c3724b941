cairn_add_folder_tests(hash INTERNAL)
target_link_libraries(test_base_hash PRIVATE deps::xxhash)
cairn_add_folder_tests(cgroup INTERNAL)
cairn_add_folder_tests(workers INTERNAL LABELS threads)
