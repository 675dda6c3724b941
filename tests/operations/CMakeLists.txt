cairn_add_folder_tests(diff history random_history repair store)
cairn_add_folder_tests(background_save follow prune LABELS threads)
