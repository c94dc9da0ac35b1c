find_package(nlohmann_json REQUIRED)

add_executable(datctl actions.cpp agent.cpp api.cpp child.cpp client.cpp cluster.cpp config_file.cpp doctor.cpp
  ended_job.cpp fabric.cpp fast_path_checks.cpp findings.cpp keygen.cpp listing.cpp lists.cpp main.cpp
  multipath_check.cpp network_checks.cpp probe.cpp relay.cpp run.cpp selftest.cpp session.cpp show.cpp since.cpp
  table.cpp terminal.cpp text.cpp top.cpp tunnel.cpp unreachable.cpp watch.cpp why.cpp)
target_link_libraries(datctl PRIVATE datrun_remote redat_admin redat_conf redat_selftest tools_dat tools_host_ranges tools_process
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# The doctor asks the provider's own rules which optional calls a program would make.
target_link_libraries(datctl PRIVATE tools_fast_paths $<LINK_ONLY:redat_ia>)
add_dependencies(datctl dat)
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS REDAT_VERSION="${PROJECT_VERSION}")
redat_strict(datctl)

install(TARGETS datctl COMPONENT tools)
install(FILES datctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tools)
install(FILES datctl.bash RENAME datctl DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  COMPONENT tools)
