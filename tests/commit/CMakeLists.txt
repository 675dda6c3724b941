cairn_add_test(commit_races SOURCES races.c LIBRARIES fault_jobs TIMEOUT 300)
cairn_add_command_test(commit_races_long COMMAND $<TARGET_FILE:test_commit_races>
                       LABELS long ENVIRONMENT CAIRN_TEST_LONG=1 TIMEOUT 7200)
