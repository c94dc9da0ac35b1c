find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The parts that make no DAT call, which tests also link.
add_library(datperf_base STATIC
  message.cpp monitor.cpp options.cpp pattern.cpp plan.cpp report.cpp survey.cpp survey_page.cpp survey_report.cpp timing.cpp)
target_link_libraries(datperf_base PUBLIC nlohmann_json::nlohmann_json PRIVATE tools_process)
redat_strict(datperf_base)

add_executable(datperf
  buffers.cpp connects.cpp control.cpp footprint.cpp idle.cpp lobby.cpp main.cpp mesh.cpp mesh_rank.cpp
  one_process.cpp pacing.cpp pair_probe.cpp pairs.cpp rank_job.cpp rank_pair.cpp registration.cpp roles.cpp
  session.cpp sockets.cpp transfers.cpp worker.cpp)
target_link_libraries(datperf PRIVATE datperf_base tools_dat tools_pmi tools_process CLI11::CLI11 rt)
redat_strict(datperf)

# A plan's numbers are 64 bits wide on the control connection, and checked against limits that fit a size_t.
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  foreach(target datperf_base datperf)
    target_compile_options(${target} PRIVATE -Wno-conversion -Wno-narrowing)
  endforeach()
endif()

# Parsing and printing are never timed, and their headers are slow to optimise.
set_source_files_properties(main.cpp message.cpp report.cpp survey_report.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS REDAT_VERSION="${PROJECT_VERSION}")

install(TARGETS datperf COMPONENT tools)
install(FILES datperf.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT tools)
install(FILES datperf.bash RENAME datperf DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  COMPONENT tools)
