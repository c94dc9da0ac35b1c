include(../support/launch.cmake)

# Not for the sanitizers, whose run-times need the descriptors, memory and quiet forks that these tests withhold.
add_executable(process_test congestion_test.cpp cross_memory_test.cpp datagram_burst_test.cpp exhaustion_test.cpp
  host_test.cpp network_test.cpp process_test.cpp slow_copy_test.cpp)
target_link_libraries(process_test PRIVATE test_main)

add_executable(allocation_test allocation_test.cpp)
target_link_libraries(allocation_test PRIVATE test_main)

add_executable(connecting_test addresses_test.cpp fallback_test.cpp)
target_link_libraries(connecting_test PRIVATE test_main)

# The provider once more, but on the process's allocator, where a test can make it fail.
redat_provider(plain_provider)
set_target_properties(plain_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(allocation_test plain_provider)
set(plain_conf ${CMAKE_CURRENT_BINARY_DIR}/plain.conf)
set(plain_fields "u2.0 threadsafe default \"$<TARGET_FILE:plain_provider>\" redat.1.0 \"127.0.0.1 0\"")
file(GENERATE OUTPUT ${plain_conf}
  CONTENT "redat-shm ${plain_fields} transport=shm\nredat-tcp ${plain_fields} transport=tcp\n")

add_library(counting_allocator MODULE counting_allocator.cpp)
set_target_properties(counting_allocator PROPERTIES CXX_VISIBILITY_PRESET default)
add_executable(allocator_hook_test allocator_hook_test.cpp)
target_link_libraries(allocator_hook_test PRIVATE test_main)
set_target_properties(allocator_hook_test PROPERTIES CXX_VISIBILITY_PRESET default)

add_executable(memcheck_test memcheck_test.cpp)
target_link_libraries(memcheck_test PRIVATE test_main)
set(memcheck valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full)
adapter_test(process.memcheck memcheck_test redat-shm,redat-tcp LAUNCHER ${memcheck})
adapter_test(process.memcheck_encrypted memcheck_test redat-tcp LAUNCHER ${memcheck} SETTINGS ${with_key})
set_tests_properties(process.memcheck process.memcheck_encrypted PROPERTIES FAIL_REGULAR_EXPRESSION "[=-][0-9]+[=-]")

add_executable(dlopen_test dlopen_test.cpp)
target_link_libraries(dlopen_test PRIVATE test_usage dat2_headers ${CMAKE_DL_LIBS})
add_dependencies(dlopen_test test_support)

foreach(transport shm tcp soft)
  adapter_test(process.${transport} process_test redat-${transport} LABELS quick)
endforeach()
adapter_test(process.link process_test redat-tcp+veth,redat-soft+veth SETTINGS GTEST_FILTER=Network.*:Congestion.*)
# The C library reserves an arena for the thread that runs OpenSSL.
adapter_test(process.encrypted process_test redat-tcp SETTINGS ${with_key} GTEST_FILTER=-Host.AnAdapterReservesLittle*)

adapter_test(process.connecting connecting_test redat-soft
  SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/addresses.conf)
adapter_test(process.allocation allocation_test redat-shm,redat-tcp SETTINGS DAT_OVERRIDE=${plain_conf})
adapter_test(process.allocator_hook allocator_hook_test redat-shm,redat-tcp,redat-soft)
set(counted LD_PRELOAD=$<TARGET_FILE:counting_allocator>)
# A stock line would load rdma-core, which allocates.
adapter_test(process.own_heap api_test redat-shm,redat-tcp SETTINGS ${counted} DAT_OVERRIDE=/dev/null)
# The same count must find the calls of a provider that has no heap.
adapter_test(process.own_heap_control api_test redat-shm
  SETTINGS ${counted} DAT_OVERRIDE=${plain_conf} GTEST_FILTER=Logging.*)
set_tests_properties(process.own_heap_control PROPERTIES PASS_REGULAR_EXPRESSION "the provider made [1-9]")

add_test(NAME process.dlopen COMMAND dlopen_test $<TARGET_SONAME_FILE:dat2> redat-shm redat-tcp redat-soft)
add_test(NAME process.verbs WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  COMMAND ${rxe_guest} sh -c
    "./process_test --gtest_brief=1 && ./allocator_hook_test --gtest_brief=1 \
      && ./random_calls_test --gtest_brief=1 && ./scale verbs \
      && ./dlopen_test $<TARGET_SONAME_FILE:dat2> redat-verbs-$REDAT_TEST_NETDEV")
set_tests_properties(process.dlopen PROPERTIES TIMEOUT 300)
set_tests_properties(process.verbs PROPERTIES LABELS second_guest TIMEOUT 660 SKIP_RETURN_CODE 77
  ENVIRONMENT REDAT_TEST_ADAPTERS=verbs)
