add_executable(api_test adapter_test.cpp cno_test.cpp connection_test.cpp endpoint_test.cpp event_test.cpp
  extension_test.cpp failure_test.cpp handle_test.cpp memory_test.cpp progress_test.cpp service_point_test.cpp
  srq_test.cpp stream_test.cpp transfer_test.cpp window_test.cpp)
target_link_libraries(api_test PRIVATE test_main)
add_dependencies(sanitize_tests api_test)

# adapter_test(NAME PROGRAM ADAPTER [LAUNCHER WORD...] [LABEL LABEL] [SETTINGS NAME=VALUE...])
function(adapter_test name program adapter)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" LABEL "LAUNCHER;SETTINGS")
  add_test(NAME ${name} COMMAND ${arg_LAUNCHER} $<TARGET_FILE:${program}> --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABEL}" TIMEOUT 660 SKIP_RETURN_CODE 77
    ENVIRONMENT "REDAT_TEST_ADAPTERS=${adapter};${arg_SETTINGS}")
endfunction()

adapter_test(api.shm api_test redat-shm LABEL sanitize)
adapter_test(api.shm_without_cma api_test redat-shm LABEL sanitize SETTINGS REDAT_SHM_CMA=off)
adapter_test(api.tcp api_test redat-tcp LABEL sanitize)
adapter_test(api.soft api_test redat-soft LABEL sanitize)
adapter_test(api.tcp_ipv6 api_test loopback-ipv6 SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/ipv6.conf)
adapter_test(api.tcp_veth api_test redat-tcp+veth)
adapter_test(api.verbs api_test verbs LABEL guest LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/rxe-guest)
