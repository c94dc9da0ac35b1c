add_executable(unit_test
  burst_policy_test.cpp core_sharing_test.cpp engine_test.cpp lock_test.cpp progress_test.cpp protocol_test.cpp
  ring_test.cpp state_table_test.cpp switchboard_test.cpp)
target_link_libraries(unit_test PRIVATE redat_software redat_verbs GTest::gtest_main)
add_dependencies(quick_tests unit_test)
add_dependencies(sanitize_tests unit_test)
add_test(NAME unit COMMAND unit_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(unit PROPERTIES LABELS "quick;sanitize" TIMEOUT 120)
