include(../support/launch.cmake)

add_library(dat12_fixture OBJECT fixture.cpp)
target_link_libraries(dat12_fixture PUBLIC dat GTest::gtest_main)
target_compile_definitions(dat12_fixture PUBLIC REDAT_ABI_FACTS="${CMAKE_CURRENT_SOURCE_DIR}/abi.tsv")

add_executable(dat12_test object_test.cpp registry_test.cpp transfer_test.cpp)
target_link_libraries(dat12_test PRIVATE dat12_fixture ${CMAKE_DL_LIBS})
add_dependencies(dat12_test redat)
if(counts_instructions)
  target_sources(dat12_test PRIVATE cost_test.cpp)
  target_link_libraries(dat12_test PRIVATE single_step)
endif()

add_executable(dat12_both_test both_test.cpp)
target_link_libraries(dat12_both_test PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS})
foreach(api 1 2)
  add_library(talker${api} MODULE talker.c)
  target_compile_definitions(talker${api} PRIVATE API=${api})
  target_compile_definitions(dat12_both_test PRIVATE REDAT_TALKER_${api}="$<TARGET_FILE:talker${api}>")
  add_dependencies(dat12_both_test talker${api} redat)
endforeach()
target_link_libraries(talker1 PRIVATE dat)
target_link_libraries(talker2 PRIVATE dat2)

foreach(transport shm tcp soft)
  adapter_test(dat12.${transport} dat12_test redat-${transport} LABELS quick sanitize)
  adapter_test(dat12.both_${transport} dat12_both_test redat-${transport})
endforeach()

add_test(NAME dat12.abi
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi.py ${PROJECT_SOURCE_DIR}/dat/include ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_test(NAME dat12.listing COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/listing_test.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# In one boot of the guest.
add_test(NAME dat12.verbs COMMAND ${rxe_guest} sh -c [["$0" && "$1" --gtest_filter=*Two*]]
  $<TARGET_FILE:dat12_test> $<TARGET_FILE:dat12_both_test>)
set_tests_properties(dat12.verbs PROPERTIES LABELS guest ENVIRONMENT REDAT_TEST_ADAPTERS=verbs)
set_tests_properties(dat12.abi dat12.listing dat12.verbs PROPERTIES TIMEOUT 660)
