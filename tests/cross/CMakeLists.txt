# Another processor's build against the host's own, in REDAT_HOST_BUILD. Only `./dev cross` has these.
if(NOT REDAT_CROSS)
  return()
endif()
include(../support/launch.cmake)

isolation_arguments(isolated)
cmake_parse_arguments(arg "" "" "LAUNCHER;PROPERTIES" ${isolated})
set(suites Datperf)
if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
  list(APPEND suites StockPrograms)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME cross.${suite} COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${REDAT_HOST_BUILD}
    ${PROJECT_BINARY_DIR} "${cross_settings}" ${suite})
  set_tests_properties(cross.${suite} PROPERTIES TIMEOUT 660 PROCESSORS 4 ${arg_PROPERTIES})
endforeach()
