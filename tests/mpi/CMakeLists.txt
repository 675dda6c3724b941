# The MPI adapter in api/mpi, and the engine with ranks as MPI processes.

if(NOT CAIRN_HAVE_MPI)
  return()
endif()

add_library(test_launch STATIC launch.c)
target_link_libraries(test_launch PUBLIC test_support cairn_mpi)

cairn_add_test(mpi_jobs SOURCES jobs.c LIBRARIES test_launch RANKS 3)
cairn_add_command_test(mpi_jobs_with_threads COMMAND $<TARGET_FILE:test_mpi_jobs> multiple RANKS 3)

add_executable(test_mpi_pods pods.c)
target_link_libraries(test_mpi_pods PRIVATE test_launch)
cairn_add_command_test(mpi_pods COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pods ${MPIEXEC_EXECUTABLE}
                       $<TARGET_FILE:test_mpi_pods> LABELS plain)

# The test defines cairn_open_group() itself, and so receives the adapter's cairn_group.
cairn_add_test(mpi_adapter SOURCES adapter.c ${mpi_sources} LIBRARIES cairn MPI::MPI_C RANKS 3
               ENVIRONMENT LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp')
