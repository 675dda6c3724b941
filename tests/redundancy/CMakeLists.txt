cairn_add_folder_tests(copy)
cairn_add_folder_tests(placement LABELS threads)
