# The programs behind `./dev compare`. They are not installed.
add_executable(compare-floor floor.cpp)
target_link_libraries(compare-floor PRIVATE tools_process OpenSSL::Crypto)
redat_strict(compare-floor)

add_executable(compare-calls calls.cpp)
target_link_libraries(compare-calls PRIVATE tools_dat)
redat_strict(compare-calls)

add_executable(compare-overlap overlap.cpp)
target_link_libraries(compare-overlap PRIVATE tools_dat tools_process)
redat_strict(compare-overlap)
set_target_properties(compare-calls PROPERTIES ENABLE_EXPORTS ON)
