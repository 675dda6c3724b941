cairn_add_folder_tests(lineage merge retention INTERNAL)
