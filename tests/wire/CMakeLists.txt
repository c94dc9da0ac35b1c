include(../support/launch.cmake)

add_executable(wire_test datagram_test.cpp fixture.cpp frame_test.cpp hand.cpp handshake_test.cpp shm_test.cpp)
target_link_libraries(wire_test PRIVATE test_main)

# The tests capture standard error to read the log, and would swallow a sanitizer's report with it.
adapter_test(wire wire_test redat-tcp LABELS quick sanitize
  SETTINGS ASAN_OPTIONS=log_path=stdout UBSAN_OPTIONS=log_path=stdout TSAN_OPTIONS=log_path=stdout)
