if(CAIRN_HAVE_MPI)
  cairn_add_command_test(demo COMMAND ${PROJECT_SOURCE_DIR}/tools/demo ${PROJECT_BINARY_DIR}
                         LABELS mpi plain)
  cairn_add_command_test(trainer COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/trainer ${MPIEXEC_EXECUTABLE}
                         $<TARGET_FILE:train> LABELS mpi)
endif()
