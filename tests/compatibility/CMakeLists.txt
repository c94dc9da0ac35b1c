include(../support/launch.cmake)

add_executable(compatibility_test compatibility_test.cpp)
target_link_libraries(compatibility_test PRIVATE test_main)

adapter_test(compatibility.first_release compatibility_test redat-shm,redat-tcp
  LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/with-first-release)
