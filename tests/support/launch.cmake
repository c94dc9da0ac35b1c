# How tests are started. Each folder that needs any of this includes it.
set(netns_pair ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
set(rxe_guest ${PROJECT_SOURCE_DIR}/scripts/rxe-guest)

# How a program of `./dev cross` finds its processor's libraries.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(cross_settings QEMU_LD_PREFIX=${CMAKE_SYSROOT} REDAT_TEST_EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR})
elseif(REDAT_CROSS)
  # The sysroot has the stock libdat2.so.2, so ours goes first.
  set(cross_settings
    LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}:${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
endif()

# adapter_test(NAME PROGRAM ADAPTER [LAUNCHER WORD...] [LABELS LABEL...] [SETTINGS NAME=VALUE...])
function(adapter_test name program adapter)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "LAUNCHER;LABELS;SETTINGS")
  add_test(NAME ${name} COMMAND ${arg_LAUNCHER} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}> --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 660 SKIP_RETURN_CODE 77
    ENVIRONMENT "REDAT_TEST_ADAPTERS=${adapter};${cross_settings};${arg_SETTINGS}")
  foreach(label IN LISTS arg_LABELS)
    if(TARGET ${label}_tests)
      add_dependencies(${label}_tests ${program})
    endif()
  endforeach()
endfunction()

# isolation_arguments(VARIABLE [WORD...])
#
# For a test that listens on fixed ports: a LAUNCHER that gives it a network namespace and ends with the WORDs, or,
# where the user may make none, PROPERTIES that run it alone.
function(isolation_arguments variable)
  execute_process(COMMAND ${netns_pair} true RESULT_VARIABLE no_namespaces ERROR_QUIET)
  if(no_namespaces)
    set(${variable} PROPERTIES RUN_SERIAL TRUE PARENT_SCOPE)
  else()
    set(${variable} LAUNCHER ${netns_pair} ${ARGN} PARENT_SCOPE)
  endif()
endfunction()

# A setting that encrypts a test's traffic. The key need not be secret.
string(REPEAT 0123456789abcdef 4 test_key)
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/test.key CONTENT "${test_key}\n" FILE_PERMISSIONS OWNER_READ OWNER_WRITE)
set(with_key REDAT_KEY_FILE=${CMAKE_CURRENT_BINARY_DIR}/test.key)
