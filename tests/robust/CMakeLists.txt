include(../support/launch.cmake)

# Not for the sanitizers, whose run-times need the descriptors, memory and quiet forks that these tests withhold.
add_executable(robust_test exhaustion_test.cpp network_test.cpp process_test.cpp shared_segment_test.cpp
  slow_copy_test.cpp)
target_link_libraries(robust_test PRIVATE test_main)

add_executable(random_calls_test modelled_endpoint.cpp random_calls_test.cpp)
target_link_libraries(random_calls_test PRIVATE test_main)
add_dependencies(sanitize_tests random_calls_test)

add_executable(allocation_test allocation_test.cpp)
target_link_libraries(allocation_test PRIVATE test_main)

add_executable(connecting_test addresses_test.cpp fallback_test.cpp)
target_link_libraries(connecting_test PRIVATE test_main)

add_executable(scale scale.cpp)
target_link_libraries(scale PRIVATE test_support)

add_executable(dlopen_test dlopen_test.cpp)
target_link_libraries(dlopen_test PRIVATE test_usage dat2_headers ${CMAKE_DL_LIBS})
add_dependencies(dlopen_test test_support)

foreach(transport shm tcp soft)
  adapter_test(robust.${transport} robust_test redat-${transport})
  adapter_test(random_calls.${transport} random_calls_test redat-${transport} LABEL sanitize)
endforeach()
adapter_test(robust.link robust_test redat-tcp+veth,redat-soft+veth SETTINGS GTEST_FILTER=Network.*)
adapter_test(random_calls.shm_without_cma random_calls_test redat-shm LABEL sanitize SETTINGS REDAT_SHM_CMA=off)

adapter_test(robust.connecting connecting_test redat-soft
  SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/addresses.conf)
adapter_test(robust.allocation allocation_test redat-shm,redat-tcp)

add_test(NAME robust.scale COMMAND scale --connections 1000 --cycles 10000 --kills 20 redat-shm redat-tcp)
add_test(NAME robust.dlopen COMMAND dlopen_test $<TARGET_SONAME_FILE:dat2> redat-shm redat-tcp redat-soft)
add_test(NAME robust.verbs WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  COMMAND ${rxe_guest} sh -c
    "./robust_test --gtest_brief=1 && ./random_calls_test --gtest_brief=1 && ./scale verbs \
      && ./dlopen_test $<TARGET_SONAME_FILE:dat2> redat-verbs-$REDAT_TEST_NETDEV")
set_tests_properties(robust.scale robust.dlopen PROPERTIES TIMEOUT 300)
set_tests_properties(robust.verbs PROPERTIES LABELS guest TIMEOUT 660 SKIP_RETURN_CODE 77
  ENVIRONMENT REDAT_TEST_ADAPTERS=verbs)
