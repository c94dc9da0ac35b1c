add_library(redat_selftest STATIC checks.cpp responder.cpp trial.cpp)
target_link_libraries(redat_selftest PUBLIC tools_dat PRIVATE datperf_base)
redat_strict(redat_selftest)
