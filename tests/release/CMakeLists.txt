# The promises to users of release 0.1.0, tested against that release as built from its commit.
# Its Python examples need torch, and so are in tests/python/test_release_0_1_programs.py.
if(NOT CAIRN_HAVE_MPI OR CAIRN_SANITIZE OR CAIRN_FUZZ)
  return()
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(release ${CMAKE_CURRENT_BINARY_DIR}/0.1.0)
cairn_add_command_test(release_build LABELS long TIMEOUT 1800
                       COMMAND ${here}/build ${release} -DCAIRN_MPI=ON
                               -DMPI_C_COMPILER=${MPI_C_COMPILER}
                               -DMPIEXEC_EXECUTABLE=${MPIEXEC_EXECUTABLE})
set_tests_properties(release_build PROPERTIES FIXTURES_SETUP release)

set(environment CAIRN=$<TARGET_FILE:cairn_cli> CAIRN_RELEASE=${release}
                MPIEXEC=${MPIEXEC_EXECUTABLE} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
foreach(name c_programs shell_examples stores)
  cairn_add_command_test(release_${name} COMMAND python3 -B ${here}/test_${name}.py
                         ENVIRONMENT ${environment} LABELS long TIMEOUT 900)
  set_tests_properties(release_${name} PROPERTIES FIXTURES_REQUIRED release)
endforeach()
