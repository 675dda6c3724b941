# Registers tests with CTest. A test that cannot run exits with 77, and is reported as skipped.
#
# Labels that tools/check knows:
#   threads    also run under ThreadSanitizer
#   plain      not run under any sanitizer
#   long       run only by `tools/check --long` (ctest -C long -L long)
#   emulated   also run for aarch64 under QEMU, in the long tier

# cairn_add_command_test(<name> COMMAND <word>... [RANKS <n>] [TIMEOUT <seconds>]
#                        [LABELS <label>...] [ENVIRONMENT <name=value>...])
#
# With RANKS, the command runs under mpiexec.
function(cairn_add_command_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "RANKS;TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 120)
  endif()
  if(CAIRN_SANITIZE)
    math(EXPR test_TIMEOUT "${test_TIMEOUT} * 4")
    # The plug-ins that MPI loads through hwloc leak, and are unloaded too soon to be suppressed.
    list(PREPEND test_ENVIRONMENT HWLOC_PLUGINS_PATH=/nonexistent UBSAN_OPTIONS=print_stacktrace=1)
  endif()
  if(CMAKE_CROSSCOMPILING)
    math(EXPR test_TIMEOUT "${test_TIMEOUT} * 20")
  endif()
  if(test_RANKS)
    list(PREPEND test_COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${test_RANKS})
    list(APPEND test_LABELS mpi)
  endif()
  if(long IN_LIST test_LABELS)
    set(only CONFIGURATIONS long)
  endif()
  # Open MPI refuses to run as root, or with more ranks than cores, unless told.
  list(PREPEND test_ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
       OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  add_test(NAME ${name} COMMAND ${test_COMMAND} ${only})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_TIMEOUT} SKIP_RETURN_CODE 77
                       LABELS "${test_LABELS}" ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

# cairn_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [ARGS <word>...] ...)
#
# Builds the cmocka program test_<name>, linked with LIBRARIES (default: cairn), and registers it.
# Takes the options of cairn_add_command_test() too.
function(cairn_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "RANKS;TIMEOUT"
                        "SOURCES;LIBRARIES;ARGS;LABELS;ENVIRONMENT")
  if(NOT test_LIBRARIES)
    set(test_LIBRARIES cairn)
  endif()
  add_executable(test_${name} ${test_SOURCES})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${test_LIBRARIES} deps::cmocka Threads::Threads m)
  cairn_add_command_test(${name} COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR}
                                         $<TARGET_FILE:test_${name}> ${test_ARGS}
                         RANKS ${test_RANKS} TIMEOUT ${test_TIMEOUT} LABELS ${test_LABELS}
                         ENVIRONMENT ${test_ENVIRONMENT})
  if(threads IN_LIST test_LABELS)
    add_dependencies(threaded_tests test_${name})
  endif()
  if(emulated IN_LIST test_LABELS)
    add_dependencies(emulated_tests test_${name})
  endif()
endfunction()

# cairn_add_bucket_test(<name> COMMAND <word>... [LABELS <label>...] ...)
#
# Runs the command with an S3 server of its own on loopback, which AWS_ENDPOINT_URL and
# CAIRN_TEST_BUCKET name. The long tier runs it again on SeaweedFS, as <name>_seaweedfs.
function(cairn_add_bucket_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;LABELS;TIMEOUT;ENVIRONMENT")
  set(server python3 -B ${PROJECT_SOURCE_DIR}/tests/s3/server.py)
  cairn_add_command_test(${name} COMMAND ${server} ${test_COMMAND} LABELS ${test_LABELS}
                         TIMEOUT ${test_TIMEOUT} ENVIRONMENT ${test_ENVIRONMENT})
  cairn_add_command_test(${name}_seaweedfs COMMAND ${server} --kind seaweedfs ${test_COMMAND}
                         LABELS long TIMEOUT 600 ENVIRONMENT ${test_ENVIRONMENT})
endfunction()

# What the runs under ThreadSanitizer and under QEMU need built.
add_custom_target(threaded_tests)
add_custom_target(emulated_tests)

# cairn_add_folder_tests(<name>... [INTERNAL] [LABELS <label>...])
#
# Registers each <name>.c of the current folder as the test <folder>_<name>. It goes through the
# public header, with ranks as threads, or with INTERNAL it calls the engine's own functions.
function(cairn_add_folder_tests)
  cmake_parse_arguments(PARSE_ARGV 0 tests INTERNAL "" LABELS)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(library cairn)
  if(tests_INTERNAL)
    set(library cairn_static)
  endif()
  # What is too slow for a sanitizer is too slow for an emulator.
  if(NOT plain IN_LIST tests_LABELS)
    list(APPEND tests_LABELS emulated)
  endif()
  foreach(name IN LISTS tests_UNPARSED_ARGUMENTS)
    cairn_add_test(${folder}_${name} SOURCES ${name}.c LIBRARIES test_support ${library}
                   LABELS ${tests_LABELS})
    target_compile_definitions(test_${folder}_${name} PRIVATE
                               FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  endforeach()
endfunction()
