include(../support/launch.cmake)

add_executable(cost_test cost_test.cpp)
target_link_libraries(cost_test PRIVATE test_main)
set_target_properties(cost_test PROPERTIES CXX_VISIBILITY_PRESET default)
adapter_test(cost.calls cost_test redat-shm,redat-tcp,redat-soft LABELS quick)

# The budget is for the compiler of Debian 12.
if(counts_instructions AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_executable(instructions_test instructions_test.cpp)
  target_link_libraries(instructions_test PRIVATE test_main single_step)
  set_target_properties(instructions_test PROPERTIES ENABLE_EXPORTS ON)
  adapter_test(cost.instructions instructions_test redat-shm LABELS quick)
  adapter_test(cost.instructions_verbs instructions_test redat-verbs-ib0 LABELS guest LAUNCHER ${rxe_guest} --guest)
endif()

add_executable(scale scale.cpp)
target_link_libraries(scale PRIVATE test_support)
add_test(NAME cost.scale COMMAND scale --connections 1000 --cycles 10000 --kills 20 redat-shm redat-tcp)
set_tests_properties(cost.scale PROPERTIES TIMEOUT 300)
