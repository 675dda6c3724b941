# These tests use Cairn as a stranger does, from outside the build.
if(NOT CAIRN_INSTALL OR CAIRN_SANITIZE OR CAIRN_FUZZ)
  return()
endif()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(environment SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER}
                LIBDIR=${CMAKE_INSTALL_LIBDIR})
if(CAIRN_HAVE_MPI)
  list(APPEND environment MPICC=${MPI_C_COMPILER} MPIEXEC=${MPIEXEC_EXECUTABLE})
endif()

foreach(name interface moved-tree documented-examples debian-package)
  cairn_add_command_test(${name} COMMAND ${here}/${name} ENVIRONMENT ${environment} TIMEOUT 300)
endforeach()
cairn_add_command_test(minimal-build COMMAND ${here}/minimal-build ENVIRONMENT ${environment}
                       LABELS long TIMEOUT 600)

# Each of them writes the build's install manifest.
set_tests_properties(moved-tree documented-examples debian-package PROPERTIES RESOURCE_LOCK install)
