add_executable(engine_test burst_policy_test.cpp core_sharing_test.cpp engine_test.cpp lock_test.cpp
  progress_test.cpp protocol_test.cpp ring_test.cpp)
target_link_libraries(engine_test PRIVATE redat_emulation GTest::gtest_main)
add_dependencies(quick_tests engine_test)
add_dependencies(sanitize_tests engine_test)
add_test(NAME engine COMMAND engine_test --gtest_brief=1)
set_tests_properties(engine PROPERTIES LABELS "quick;sanitize" TIMEOUT 120)
