add_executable(datperf_parts_test parts_test.cpp survey_test.cpp)
target_link_libraries(datperf_parts_test PRIVATE datperf_base GTest::gtest_main)
add_test(NAME datperf.parts COMMAND datperf_parts_test)
set_tests_properties(datperf.parts PROPERTIES TIMEOUT 60)

add_library(datperf_meddler MODULE meddler.cpp)
target_link_libraries(datperf_meddler PRIVATE dat2_headers ${CMAKE_DL_LIBS})
set_target_properties(datperf_meddler PROPERTIES CXX_VISIBILITY_PRESET default)

# datperf_test(NAME FILE [LAUNCHER WORD...] [CASES CLASS...] [PROPERTIES NAME VALUE...])
function(datperf_test name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCHER;CASES;PROPERTIES")
  add_test(NAME datperf.${name} COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${arg_CASES})
  set_tests_properties(datperf.${name} PROPERTIES TIMEOUT 660 ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_PROPERTIES})
endfunction()

datperf_test(usage datperf_test.py CASES Usage)
datperf_test(runs datperf_test.py CASES Shm Tcp Output Checking)
datperf_test(interrupts datperf_test.py CASES Interrupts PROPERTIES PROCESSORS 3)
datperf_test(peers datperf_test.py CASES Peers PROPERTIES PROCESSORS 3)
datperf_test(verbs datperf_test.py CASES Verbs Stock LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/rxe-guest --guest
  PROPERTIES LABELS guest)
datperf_test(compare compare_test.py PROPERTIES PROCESSORS 3)
