cairn_add_folder_tests(cast codec delta dtype statistics INTERNAL)
target_sources(test_kernels_cast PRIVATE floats.c)
target_sources(test_kernels_statistics PRIVATE floats.c)
target_sources(test_kernels_delta PRIVATE plain_delta.c)
