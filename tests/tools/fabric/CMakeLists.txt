add_executable(fabric_scripted_test scripted_test.cpp scripted_umad.cpp)
target_link_libraries(fabric_scripted_test PRIVATE redat_fabric PkgConfig::IBMAD GTest::gtest_main)
add_test(NAME fabric.scripted COMMAND fabric_scripted_test)
set_tests_properties(fabric.scripted PROPERTIES LABELS sanitize TIMEOUT 120)
add_dependencies(sanitize_tests fabric_scripted_test)

find_program(PYTHON3 python3 REQUIRED)
foreach(group Fields Diagnoses)
  string(TOLOWER ${group} name)
  add_test(NAME fabric.simulated.${name}
    COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/simulated_test.py $<TARGET_FILE_DIR:datctl> ${group})
  set_tests_properties(fabric.simulated.${name} PROPERTIES TIMEOUT 300)
endforeach()

add_test(NAME fabric.roce COMMAND ${PROJECT_SOURCE_DIR}/scripts/rxe-guest --guest $<TARGET_FILE:datctl> fabric path 4)
set_tests_properties(fabric.roce PROPERTIES LABELS guest TIMEOUT 300
  PASS_REGULAR_EXPRESSION "no subnet: there is no InfiniBand subnet to ask: rxe0:1 is RoCE")
