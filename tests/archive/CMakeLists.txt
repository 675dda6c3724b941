cairn_add_folder_tests(archive LABELS threads)
