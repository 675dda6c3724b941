cairn_add_folder_tests(diff history random_history repair store)
cairn_add_folder_tests(background_save follow operators prune LABELS threads)
cairn_add_folder_tests(long_history LABELS long plain)
