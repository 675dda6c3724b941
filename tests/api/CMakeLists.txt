cairn_add_folder_tests(common_mistakes error_cause)
cairn_add_folder_tests(bad_input preemption state LABELS threads)

if(CAIRN_HAVE_MPI)
  # The test stands in for cairn_open_group(), and so gets hold of the adapter's table.
  set(suppressions ${CMAKE_CURRENT_SOURCE_DIR}/mpi_leaks.supp)
  cairn_add_test(api_mpi_adapter SOURCES mpi_adapter.c ${mpi_sources}
                 LIBRARIES cairn MPI::MPI_C RANKS 3
                 ENVIRONMENT LSAN_OPTIONS=suppressions='${suppressions}')
endif()
