if(CAIRN_SANITIZE OR CAIRN_FUZZ OR CMAKE_CROSSCOMPILING)
  return()
endif()

cairn_add_command_test(wheel LABELS long TIMEOUT 3600
                       COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stands-alone)
