# Debian's unmodified programs on an install of this build. docs/testing.md says what runs on what.
include(../support/launch.cmake)

find_library(STOCK_DAT2 dat2 PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
if(NOT STOCK_DAT2)
  message(WARNING "The legacy tests are left out: they need Debian's libdapl-dev and dapl2-utils")
  return()
endif()

# Built against the stock headers and library, as a program from before redat was.
add_executable(reject_peer reject_peer.c)
target_link_libraries(reject_peer PRIVATE ${STOCK_DAT2})

set(stage ${CMAKE_CURRENT_BINARY_DIR}/stage)
add_test(NAME legacy.install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component runtime)
set_tests_properties(legacy.install PROPERTIES FIXTURES_SETUP legacy_install ENVIRONMENT DESTDIR=${stage} TIMEOUT 60)

# legacy_test(NAME [LAUNCHER WORD...] RUN SELECTION... [PROPERTIES NAME VALUE...]); run.py explains selections.
function(legacy_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LAUNCHER;RUN;PROPERTIES")
  add_test(NAME legacy.${name}
    COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${stage}${CMAKE_INSTALL_FULL_LIBDIR} ${arg_RUN})
  set_tests_properties(legacy.${name} PROPERTIES FIXTURES_REQUIRED legacy_install TIMEOUT 660 SKIP_RETURN_CODE 77
    ENVIRONMENT_MODIFICATION PATH=path_list_append:${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_PROPERTIES})
endfunction()

# The programs listen on fixed ports, some of them in the range that the kernel hands out.
isolation_arguments(isolated)

foreach(setup shm tcp)
  legacy_test(${setup} RUN ${setup} ${isolated})
endforeach()
# Its connections are those of shm.
legacy_test(soft RUN soft:dtest.plain,dtestcm,dtestx.datagrams,reject ${isolated})
legacy_test(stock_registry RUN stock_registry_shm:dtest.plain ${isolated})
legacy_test(veth LAUNCHER ${netns_pair} RUN soft_veth:dtest.plain,dtestcm.waiting,reject)

# On one host it takes shm. Between the two it takes TCP, with the user's key, or in the guest verbs.
legacy_test(auto_shm LAUNCHER ${netns_pair} RUN auto:dtest.plain,dtestcm,dtestx,dapltest.transactions,reject)
legacy_test(auto_tcp LAUNCHER ${netns_pair} RUN auto_veth)
legacy_test(auto_verbs LAUNCHER ${rxe_guest} --guest ${netns_pair}
  RUN auto_veth:dtest.write_stream,dtestcm.waiting,dtestx.atomics_and_counters,dapltest.transactions,reject
  PROPERTIES LABELS guest)

legacy_test(verbs LAUNCHER ${rxe_guest} RUN verbs stock_registry_verbs:dtest.plain PROPERTIES LABELS guest)
set(by_name dtest.plain,dtest.write_stream,dtestcm.waiting,dapltest.transactions,reject)
legacy_test(with_stock LAUNCHER ${rxe_guest} --guest
  RUN stock_provider:dtest.plain debian_conf:dtest.plain cma_stock_client:${by_name} cma_stock_server:${by_name}
  PROPERTIES LABELS guest)
set(by_name dtest.write_stream,dtestcm.waiting,reject)
legacy_test(socket_cm LAUNCHER ${rxe_guest} --guest
  RUN scm:dtest.write_stream,dtestx.datagrams,dtestx.query,dapltest.performance scm_stock_client:${by_name}
      scm_stock_server:${by_name}
  PROPERTIES LABELS guest)
# The other programs connect by a host's name, which the datagram manager cannot.
set(by_address dtest.write_stream,dtestcm.waiting)
legacy_test(datagram_cm LAUNCHER ${rxe_guest} --guest env REDAT_TEST_SWITCH=$<TARGET_FILE:switch_model>
  RUN ucm:${by_address},dtestx.datagrams,dtestx.query ucm_stock_client:${by_address} ucm_stock_server:${by_address}
  PROPERTIES LABELS guest)
