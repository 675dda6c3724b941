# Cairn as built for aarch64, under QEMU. Arm servers have pages of 4 KiB or of 64 KiB.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR CAIRN_SANITIZE OR CAIRN_FUZZ)
  return()
endif()

set(cross ${CMAKE_CURRENT_BINARY_DIR}/cross)
cairn_add_command_test(aarch64_build LABELS long TIMEOUT 3600
                       COMMAND ${PROJECT_SOURCE_DIR}/tools/cross-aarch64 ${cross} cairn_cli
                               emulated_tests)
set_tests_properties(aarch64_build PROPERTIES FIXTURES_SETUP aarch64)

foreach(page 4096 65536)
  cairn_add_command_test(aarch64_engine_${page} LABELS long TIMEOUT 7200
                         ENVIRONMENT QEMU_PAGESIZE=${page}
                         COMMAND ${CMAKE_CTEST_COMMAND} --test-dir ${cross} --label-regex emulated
                                 --output-on-failure --no-tests=error)
endforeach()

cairn_add_command_test(aarch64_stores LABELS long TIMEOUT 1800
                       COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_stores.py
                       ENVIRONMENT CAIRN=$<TARGET_FILE:cairn_cli> CAIRN_AARCH64=${cross}
                                   PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)

# Both runs of the engine's tests write the same log.
set_tests_properties(aarch64_engine_4096 aarch64_engine_65536 PROPERTIES RESOURCE_LOCK aarch64)
set_tests_properties(aarch64_engine_4096 aarch64_engine_65536 aarch64_stores
                     PROPERTIES FIXTURES_REQUIRED aarch64)
