cairn_add_folder_tests(names partial resharding)
cairn_add_folder_tests(strided LABELS threads)
