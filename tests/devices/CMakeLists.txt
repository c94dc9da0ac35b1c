include(../support/launch.cmake)

add_library(device_model MODULE host_layer.cpp iwarp_layer.cpp verbs_layer.cpp)
target_link_libraries(device_model PRIVATE ibverbs rdmacm ${CMAKE_DL_LIBS})
set_target_properties(device_model PROPERTIES CXX_VISIBILITY_PRESET default)

add_library(switch_model MODULE switch_model.cpp)
target_link_libraries(switch_model PRIVATE ibverbs ${CMAKE_DL_LIBS})
set_target_properties(switch_model PROPERTIES CXX_VISIBILITY_PRESET default)

add_executable(device_model_test fork_test.cpp model_test.cpp)
target_link_libraries(device_model_test PRIVATE test_main ${CMAKE_DL_LIBS})

add_test(NAME devices.models COMMAND ${rxe_guest} --guest ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR})
set_tests_properties(devices.models PROPERTIES LABELS second_guest TIMEOUT 1260 ENVIRONMENT GUEST_S=1200)
