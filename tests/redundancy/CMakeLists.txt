cairn_add_folder_tests(copy drain joining spread)
cairn_add_folder_tests(placement LABELS threads)
