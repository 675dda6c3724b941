# The engine through its public header, with ranks as threads.

function(cairn_add_engine_test name)
  cairn_add_test(engine_${name} SOURCES ${name}.c LIBRARIES test_support cairn ${ARGN})
  target_compile_definitions(test_engine_${name} PRIVATE
                             FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
endfunction()

foreach(name names opening history statistics space resharding random_history slips)
  cairn_add_engine_test(${name})
endforeach()
foreach(name placement state tied bad_input retention asynchronous)
  cairn_add_engine_test(${name} LABELS threads)
endforeach()
cairn_add_engine_test(large LABELS plain)
set_tests_properties(engine_large PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
target_sources(test_engine_asynchronous PRIVATE storm.c)
