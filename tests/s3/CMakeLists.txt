if(NOT CAIRN_HAVE_S3)
  return()
endif()

cairn_add_folder_tests(settings INTERNAL)

# These run the program as tests/cli does, and share its support.py.
set(environment CAIRN=$<TARGET_FILE:cairn_cli> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
function(add_script name script)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "CLASSES;LABELS")
  cairn_add_bucket_test(s3_${name} ENVIRONMENT ${environment} LABELS ${test_LABELS} TIMEOUT 300
                        COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${test_CLASSES})
endfunction()

add_script(access test_access.py LABELS plain)
add_script(verbs test_verbs.py CLASSES Verbs Costs LABELS plain)
add_script(retries test_faults.py CLASSES Retries Failures LABELS plain)
add_script(races test_faults.py CLASSES Races LABELS plain)
add_script(kills test_faults.py CLASSES Kills LABELS long)
add_script(memory test_verbs.py CLASSES Memory LABELS long)

# The random allocations of tests/archive, with their archive in a bucket.
set(allocations allocations.c allocations/job.c allocations/oracle.c allocations/rank.c
                allocations/run.c)
list(TRANSFORM allocations PREPEND ../archive/)
add_executable(test_s3_allocations allocation_archive.c ${allocations})
target_link_libraries(test_s3_allocations PRIVATE fault_jobs deps::cmocka m)
cairn_add_bucket_test(s3_allocations LABELS long TIMEOUT 900
                      COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/outages.py
                              $<TARGET_FILE:test_s3_allocations>)
