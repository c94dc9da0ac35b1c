add_executable(cm_test state_table_test.cpp)
target_link_libraries(cm_test PRIVATE dat2_headers GTest::gtest_main)
add_test(NAME cm.state_table COMMAND cm_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cm.state_table PROPERTIES TIMEOUT 60)
