if(CAIRN_HAVE_MPI)
  # The test stands in for cairn_open_group(), and so gets hold of the adapter's table.
  cairn_add_test(mpi_adapter SOURCES mpi_adapter.c ${PROJECT_SOURCE_DIR}/api/mpi/open.c
                 LIBRARIES cairn_headers MPI::MPI_C RANKS 3
                 ENVIRONMENT LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp')
endif()
