if(CAIRN_HAVE_MPI)
  cairn_add_command_test(slurm_recipe LABELS long TIMEOUT 900
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/recipe $<TARGET_FILE_DIR:train>
                                 ${MPIEXEC_EXECUTABLE})
endif()
