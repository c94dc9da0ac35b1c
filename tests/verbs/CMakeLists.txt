include(../support/launch.cmake)

# These change devices and links, so they run in the guest even on a host that has an RDMA device, and last there.
add_executable(verbs_test auto_test.cpp device_test.cpp paths.cpp stock_line_test.cpp transfer_test.cpp)
target_link_libraries(verbs_test PRIVATE test_main ${CMAKE_DL_LIBS})
target_compile_definitions(verbs_test PRIVATE MANAGERS_CONF="${CMAKE_CURRENT_SOURCE_DIR}/managers.conf")
set_target_properties(verbs_test PROPERTIES ENABLE_EXPORTS ON CXX_VISIBILITY_PRESET default)

add_test(NAME verbs.guest COMMAND ${rxe_guest} --guest $<TARGET_FILE:verbs_test> --gtest_brief=1)
set_tests_properties(verbs.guest PROPERTIES LABELS second_guest PROCESSORS 4 TIMEOUT 660
  ENVIRONMENT "REDAT_TEST_ADAPTERS=verbs;DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/dat.conf")

add_test(NAME verbs.no_device COMMAND verbs_test --gtest_filter=WithoutDevice.*)
set_tests_properties(verbs.no_device PROPERTIES TIMEOUT 60 ENVIRONMENT DAT_OVERRIDE=${CMAKE_CURRENT_SOURCE_DIR}/dat.conf)

# The guest boots with address randomisation off, as ASan needs.
if(REDAT_SANITIZE MATCHES address)
  add_dependencies(sanitize_tests verbs_test)
  set_property(TEST verbs.guest APPEND PROPERTY LABELS sanitize)
endif()
