# The system call numbers of other processors are not in the order of their age.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
include(../support/launch.cmake)

add_executable(old_kernel old_kernel.cpp)
target_link_libraries(old_kernel PRIVATE seccomp Threads::Threads)

# The test that is left out makes a memfd itself.
adapter_test(kernels.3.10.api api_test redat-shm,redat-tcp LAUNCHER $<TARGET_FILE:old_kernel> 3.10
  SETTINGS GTEST_FILTER=Adapter.*:Connection.*:Memory.*:Region.*:Transfer.*-Region.PagesThatCannotBeRead*)
foreach(version 3.10 4.18)
  add_test(NAME kernels.${version}.tools COMMAND old_kernel ${version} python3 -B -m unittest -v tools_test.Tools
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(settings REDAT_TEST_KERNEL=${version} REDAT_TEST_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools/admin)
  set_tests_properties(kernels.${version}.tools PROPERTIES TIMEOUT 660 ENVIRONMENT "${settings}")
endforeach()
