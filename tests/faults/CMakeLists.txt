cairn_add_folder_tests(full_disk limits)
cairn_add_folder_tests(damage damaged_deltas LABELS threads)

# Objects, so that the C library's functions are replaced even where no test calls them.
add_library(fault_jobs OBJECT harness/fault.c harness/interpose.c harness/job.c harness/journal.c
                              harness/nodes.c harness/power.c harness/sockets.c harness/trainer.c)
target_link_libraries(fault_jobs PUBLIC test_support cairn ${CMAKE_DL_LIBS})
set_source_files_properties(harness/fault.c harness/interpose.c
                            PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

foreach(name bit_rot direct_io interruptions power_loss sequences sweeps)
  cairn_add_test(faults_${name} SOURCES ${name}.c LIBRARIES fault_jobs TIMEOUT 300)
  cairn_add_command_test(faults_${name}_long COMMAND $<TARGET_FILE:test_faults_${name}>
                         LABELS long ENVIRONMENT CAIRN_TEST_LONG=1 TIMEOUT 7200)
endforeach()
# It rebuilds hundreds of stores, which under a sanitizer would take minutes.
set_property(TEST faults_power_loss PROPERTY LABELS plain)
