add_executable(sample_store sample_store.c)
target_link_libraries(sample_store PRIVATE cairn m)
add_executable(saving_job saving_job.c)
target_link_libraries(saving_job PRIVATE cairn)

# The programs are tested as a user runs them, against Python's own JSON and struct modules.
find_package(Python3 3.9 QUIET COMPONENTS Interpreter)
set(environment PYTHONDONTWRITEBYTECODE=1 CAIRN=$<TARGET_FILE:cairn_cli>
                CAIRN_SAMPLE_STORE=$<TARGET_FILE:sample_store>
                CAIRN_SAVING_JOB=$<TARGET_FILE:saving_job>)
set(scripts usage import export follow history health archive operators)
if(CAIRN_HAVE_MPI)
  list(APPEND environment CAIRN_MPI=$<TARGET_FILE:cairn_cli_mpi> MPIEXEC=${MPIEXEC_EXECUTABLE})
  list(APPEND scripts mpi)
endif()
foreach(name IN LISTS scripts)
  set(command ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  if(NOT Python3_FOUND)
    set(command sh -c "echo 'python3 was not found' && exit 77")
  endif()
  cairn_add_command_test(cli_${name} COMMAND ${command} ENVIRONMENT ${environment})
endforeach()
