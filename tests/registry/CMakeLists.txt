# Like the stock providers, this one calls the registry without linking to it.
add_library(test_vendor MODULE vendor_provider.cpp)
target_link_libraries(test_vendor PRIVATE dat2_headers)
set_target_properties(test_vendor PROPERTIES CXX_VISIBILITY_PRESET default)

add_executable(registry_host host.c)
target_link_libraries(registry_host PRIVATE dat2_headers ${CMAKE_DL_LIBS})

add_executable(registry_test built_in_test.cpp conf_test.cpp dispatch_test.cpp open_test.cpp)
target_link_libraries(registry_test PRIVATE test_support redat_conf GTest::gmock GTest::gtest_main)
add_dependencies(registry_test test_vendor)
add_dependencies(quick_tests registry_test)
add_dependencies(sanitize_tests registry_test)
add_test(NAME registry.library COMMAND registry_test)
set_tests_properties(registry.library PROPERTIES LABELS "quick;sanitize" TIMEOUT 300)

# Apart, because it replaces free(), and sanitizers give every frame a destructor.
add_executable(registry_guest_test guest_test.cpp)
target_link_libraries(registry_guest_test PRIVATE test_support GTest::gmock GTest::gtest_main)
add_test(NAME registry.guest COMMAND registry_guest_test)
set_tests_properties(registry.guest PROPERTIES TIMEOUT 120)

set(abi ${CMAKE_CURRENT_SOURCE_DIR}/abi.py ${PROJECT_SOURCE_DIR}/dat/include ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
  $<TARGET_FILE:registry_host> /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
add_test(NAME registry.abi COMMAND ${abi})
set_tests_properties(registry.abi PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
