include(../support/launch.cmake)

add_executable(api_test adapter_test.cpp agent_test.cpp cno_test.cpp connection_test.cpp endpoint_test.cpp event_test.cpp
  extension_test.cpp failure_test.cpp handle_test.cpp logging_test.cpp memory_test.cpp progress_test.cpp
  region_test.cpp service_point_test.cpp shard_test.cpp srq_test.cpp stream_test.cpp transfer_test.cpp window_test.cpp)
target_link_libraries(api_test PRIVATE test_main)

adapter_test(api.shm api_test redat-shm LABELS quick sanitize)
adapter_test(api.shm_without_cma api_test redat-shm SETTINGS REDAT_SHM_CMA=off)
adapter_test(api.tcp api_test redat-tcp LABELS quick sanitize)
adapter_test(api.encrypted api_test redat-tcp LABELS quick sanitize SETTINGS ${with_key})
adapter_test(api.tcp_ipv6 api_test loopback-ipv6 SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/ipv6.conf)
# Some tests list the adapters, which would give this side, and not the other, the user's key.
adapter_test(api.tcp_veth api_test redat-tcp+veth SETTINGS REDAT_KEY_FILE=none)
adapter_test(api.multipath api_test redat-soft+veth SETTINGS REDAT_MULTIPATH=on ${with_key})
adapter_test(api.auto_shm api_test redat-auto)
adapter_test(api.auto_tcp api_test redat-auto+veth SETTINGS REDAT_RDMA=off)
# Neither that user nor the guest has another processor's libraries.
if(REDAT_CROSS)
  return()
endif()
adapter_test(api.ordinary_user api_test redat-soft LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/as-nobody)
adapter_test(api.auto_verbs api_test redat-auto+veth LABELS guest LAUNCHER ${rxe_guest} --guest)
adapter_test(api.verbs api_test verbs LABELS guest LAUNCHER ${rxe_guest})

# The other managers share the data path, so they get the suites that set connections up and end them.
function(manager_test manager filter)
  adapter_test(api.verbs_${manager} api_test redat-verbs-${manager} LABELS second_guest LAUNCHER ${rxe_guest} --guest
    SETTINGS DAT_OVERRIDE=${PROJECT_SOURCE_DIR}/tests/verbs/managers.conf GTEST_FILTER=${filter})
endfunction()
set(setting_up Connection.*:Datagram.*:ServicePoint.*)
manager_test(socket ${setting_up}:PeerFailure.*)
# Its reject has no data.
manager_test(socket-1.2 Connection.*-*.RejectCarries*:*.ManyAre*:*.BothSidesDisconnect*:*.DisconnectTheInstant*)
# Its address is no IP address, and each adapter has its own 16-bit qualifiers.
manager_test(datagram ${setting_up}-*.ThePortInTheAddress*:*Csp*:*.AQualifierHasOneOwner*:*.QualifiersMayExceed*)
