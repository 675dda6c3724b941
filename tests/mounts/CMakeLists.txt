cairn_add_folder_tests(simulated)
target_sources(test_mounts_simulated PRIVATE quirks.c)

add_executable(test_mounts_real real.c race.c)
target_link_libraries(test_mounts_real PRIVATE test_support cairn)
foreach(kind fuse nfs)
  cairn_add_command_test(mounts_${kind} LABELS long TIMEOUT 1800
                         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${kind} $<TARGET_FILE:test_mounts_real>)
endforeach()
