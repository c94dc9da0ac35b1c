find_package(Boost 1.74 REQUIRED COMPONENTS log)
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
find_library(PROMETHEUS_PULL prometheus-cpp-pull REQUIRED)

add_executable(datd history_writer.cpp listen.cpp listener.cpp log.cpp main.cpp metrics.cpp recorder.cpp tally.cpp
  tls_connection.cpp)
target_link_libraries(datd PRIVATE redat_admin redat_conf tools_process Boost::log
  ${PROMETHEUS_PULL} ${PROMETHEUS_CORE})
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS REDAT_VERSION="${PROJECT_VERSION}")
# gcc 16 takes one of Boost's shared pointers for another.
set_source_files_properties(history_writer.cpp log.cpp PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
redat_strict(datd)

install(TARGETS datd COMPONENT tools)
install(FILES datd.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tools)
install(FILES datd.bash RENAME datd DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tools)
install(FILES alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/redat COMPONENT tools)
# The units name the prefix, which is known only when installing.
foreach(unit datd.service datd@.service)
  install(CODE "
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE bindir)
    cmake_path(APPEND bindir \"${CMAKE_INSTALL_BINDIR}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${unit}.in\" \"${CMAKE_CURRENT_BINARY_DIR}/${unit}\" @ONLY)"
    COMPONENT tools)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION lib/systemd/system COMPONENT tools)
endforeach()
