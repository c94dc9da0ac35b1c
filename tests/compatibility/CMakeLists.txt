include(../support/launch.cmake)

add_executable(compatibility_test compatibility_test.cpp)
target_link_libraries(compatibility_test PRIVATE test_main)

adapter_test(compatibility.first_release compatibility_test redat-shm,redat-tcp
  LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/with-first-release)

# Debian's Python, since that is the one with python3-protobuf.
add_test(NAME compatibility.interfaces WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/with-first-release /usr/bin/python3 -B -m unittest -v interfaces.Abi
    interfaces.Protos interfaces.Json)
set_tests_properties(compatibility.interfaces PROPERTIES TIMEOUT 660 SKIP_RETURN_CODE 77
  ENVIRONMENT "REDAT_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/admin")
