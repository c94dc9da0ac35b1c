find_package(Boost REQUIRED)
find_package(CLI11 REQUIRED)

# How other hosts are named, started and spoken to, which datctl shares.
add_library(datrun_remote STATIC host_list.cpp record.cpp slurm.cpp text_file.cpp)
target_link_libraries(datrun_remote PRIVATE redat_conf tools_host_ranges Boost::headers)
redat_strict(datrun_remote)

add_executable(datrun
  admission.cpp agent.cpp agent_link.cpp briefing.cpp cores.cpp descendants.cpp event_loop.cpp
  host_part.cpp input_pump.cpp job.cpp job_file.cpp job_key.cpp keeper.cpp keeper_process.cpp layout.cpp main.cpp
  network.cpp output.cpp place_lock.cpp pmi_port.cpp pmi_session.cpp remote_commands.cpp settings.cpp
  signals.cpp starter.cpp streams.cpp token.cpp tree.cpp tree_link.cpp wire.cpp)
target_link_libraries(datrun PRIVATE datrun_remote redat_conf redat_runtime_folder tools_dat tools_fast_paths tools_host_ranges
  tools_pmi tools_process OpenSSL::Crypto Boost::headers CLI11::CLI11)
redat_strict(datrun)

# The command line is read once, and CLI11 is slow to optimise.
set_source_files_properties(settings.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS REDAT_VERSION="${PROJECT_VERSION}")

install(TARGETS datrun COMPONENT tools)
install(FILES datrun.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tools)
install(FILES datrun.bash RENAME datrun DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  COMPONENT tools)
