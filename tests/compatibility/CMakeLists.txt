# Debian's Python, since that is the one with python3-protobuf.
add_test(NAME compatibility.interfaces WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND /usr/bin/python3 -B -m unittest -v interfaces.Abi interfaces.Protos interfaces.Json)
set_tests_properties(compatibility.interfaces PROPERTIES TIMEOUT 660
  ENVIRONMENT "REDAT_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools/admin")
