cairn_add_folder_tests(copy joining spread)
cairn_add_folder_tests(placement LABELS threads)
