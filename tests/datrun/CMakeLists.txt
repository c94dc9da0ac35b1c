# datrun_test(NAME FILE [LAUNCHER WORD...] [CASES CLASS...] [PROPERTIES NAME VALUE...])
function(datrun_test name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCHER;CASES;PROPERTIES")
  add_test(NAME datrun.${name} COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${arg_CASES})
  set_tests_properties(datrun.${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
    ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_PROPERTIES})
endfunction()

datrun_test(launch launch_test.py)
datrun_test(pmi pmi_test.py)
