cairn_add_folder_tests(diff history long_history random_history repair store)
cairn_add_folder_tests(background_save follow operators prune LABELS threads)
