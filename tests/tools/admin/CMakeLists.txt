include(../../support/launch.cmake)

add_executable(admin_state_test state_test.cpp)
target_link_libraries(admin_state_test PRIVATE redat_state redat_state_reader GTest::gmock GTest::gtest_main)
add_test(NAME admin.state COMMAND admin_state_test)
set_tests_properties(admin.state PROPERTIES LABELS sanitize TIMEOUT 120)
add_dependencies(sanitize_tests admin_state_test)

add_executable(admin_api_test api_test.cpp first_failure_test.cpp slow_links_test.cpp slow_processes_test.cpp)
target_link_libraries(admin_api_test PRIVATE redat_state redat_admin dat2_headers GTest::gmock GTest::gtest_main)
add_test(NAME admin.api COMMAND admin_api_test)
set_tests_properties(admin.api PROPERTIES TIMEOUT 120)

add_executable(admin_puppet puppet.cpp)
target_link_libraries(admin_puppet PRIVATE tools_dat)
add_executable(admin_exchange exchange.cpp)
target_link_libraries(admin_exchange PRIVATE tools_dat)
add_library(admin_crashing_provider MODULE crashing_provider.c)

# admin_test(NAME [LAUNCHER WORD...] RUN PYTHON_TEST... [PROPERTIES NAME VALUE...])
function(admin_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LAUNCHER;RUN;PROPERTIES")
  add_test(NAME admin.${name} COMMAND ${arg_LAUNCHER} python3 -B -m unittest -v ${arg_RUN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(admin.${name} PROPERTIES TIMEOUT 660 SKIP_RETURN_CODE 77
    ENVIRONMENT REDAT_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_PROPERTIES})
endfunction()

# The legacy programs listen on fixed ports.
isolation_arguments(isolated env REDAT_TEST_NETNS=1)

admin_test(datctl RUN test_datctl ${isolated})
admin_test(datd RUN test_datd ${isolated})
admin_test(why LAUNCHER ${netns_pair} RUN test_why)
admin_test(slow_network LAUNCHER ${netns_pair} RUN test_slow.Network PROPERTIES PROCESSORS 4)
admin_test(slow_host RUN test_slow.Receives test_slow.OneHost test_slow.Quota PROPERTIES PROCESSORS 4)
admin_test(history RUN test_history ${isolated})
admin_test(ssh LAUNCHER ${netns_pair} RUN test_ssh)
admin_test(host LAUNCHER ${netns_pair} RUN test_host)
admin_test(legacy RUN test_legacy ${isolated})
admin_test(doctor LAUNCHER ${netns_pair} RUN test_doctor.Doctor)
admin_test(selftest LAUNCHER ${netns_pair} RUN test_selftest)
admin_test(verbs LAUNCHER ${rxe_guest} RUN test_legacy test_datctl.Transports
  test_doctor.WithADevice test_selftest.OneHost test_slow.Receives PROPERTIES LABELS guest)
admin_test(slow_verbs LAUNCHER ${rxe_guest} ${netns_pair} RUN test_slow.WithADevice PROPERTIES LABELS second_guest)
