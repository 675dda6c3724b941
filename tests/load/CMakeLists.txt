cairn_add_folder_tests(names resharding)
cairn_add_folder_tests(strided LABELS threads)
