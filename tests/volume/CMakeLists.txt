cairn_add_folder_tests(directory INTERNAL LABELS threads)
target_sources(test_volume_directory PRIVATE suite.c)
