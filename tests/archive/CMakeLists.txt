cairn_add_folder_tests(archive requeue stalled LABELS threads)
# It makes thousands of saves, which under a sanitizer would take minutes.
cairn_add_folder_tests(long_history LABELS plain)

cairn_add_test(archive_allocations LIBRARIES fault_jobs
               SOURCES allocations.c allocations/archive.c allocations/job.c allocations/oracle.c
                       allocations/rank.c allocations/run.c)
cairn_add_command_test(archive_allocations_long COMMAND $<TARGET_FILE:test_archive_allocations>
                       LABELS long ENVIRONMENT CAIRN_TEST_LONG=1 TIMEOUT 3600)

cairn_add_test(archive_false_locks SOURCES false_locks.c LIBRARIES fault_jobs)
cairn_add_command_test(archive_false_locks_long COMMAND $<TARGET_FILE:test_archive_false_locks>
                       LABELS long ENVIRONMENT CAIRN_TEST_LONG=1 TIMEOUT 3600)
