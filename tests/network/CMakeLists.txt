include(../support/launch.cmake)

add_executable(network_test default_key_test.cpp hosts.cpp interfaces_test.cpp keys_test.cpp multipath_test.cpp
  ports_test.cpp slow_link_test.cpp)
target_link_libraries(network_test PRIVATE test_main)
adapter_test(network.keys network_test redat-tcp+veth LABELS quick sanitize SETTINGS GTEST_FILTER=-Multipath.*)
adapter_test(network.multipath network_test redat-tcp+veth SETTINGS GTEST_FILTER=Multipath.*)

# A program that uses the same OpenSSL, and one that has another.
add_executable(openssl_test hosts.cpp openssl_peer_test.cpp openssl_sharing_test.cpp)
target_link_libraries(openssl_test PRIVATE test_main redat_tls OpenSSL::SSL)
adapter_test(network.same_openssl openssl_test redat-tcp)

add_library(other_openssl MODULE other_openssl.c)
adapter_test(network.other_openssl api_test redat-tcp
  SETTINGS ${with_key} LD_PRELOAD=$<TARGET_FILE:other_openssl> GTEST_FILTER=Connection.*)
