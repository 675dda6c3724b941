# Pure functions, each against a plain loop or a case worked out on paper.
cairn_add_folder_tests(box merge placement rules tiling INTERNAL)
