include(../support/launch.cmake)

add_executable(random_calls_test modelled_endpoint.cpp modelled_pair.cpp random_calls_test.cpp random_run.cpp
  random_traffic_test.cpp)
target_link_libraries(random_calls_test PRIVATE test_main)

foreach(transport shm tcp soft)
  adapter_test(model.${transport} random_calls_test redat-${transport} LABELS quick sanitize)
endforeach()
adapter_test(model.encrypted random_calls_test redat-tcp SETTINGS ${with_key})
adapter_test(model.shm_without_cma random_calls_test redat-shm LABELS sanitize SETTINGS REDAT_SHM_CMA=off)
set_tests_properties(model.shm model.tcp model.soft model.encrypted
  model.shm_without_cma PROPERTIES PROCESSORS 4)
