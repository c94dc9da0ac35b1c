# What a process can see of itself. Apart, because one user must not link the registry.
add_library(test_usage STATIC usage.cpp)

if(counts_instructions)
  add_library(single_step STATIC single_step.cpp)
  target_link_libraries(single_step PRIVATE ${CMAKE_DL_LIBS})
endif()

add_library(test_support STATIC buffer.cpp check.cpp child.cpp endpoint.cpp events.cpp peer.cpp providers.cpp
  sandbox.cpp scheduling.cpp side.cpp target.cpp worker.cpp)
target_link_libraries(test_support PUBLIC test_usage dat2 dat2_headers Threads::Threads ${CMAKE_DL_LIBS})
# Filling and checking megabytes is slow unoptimised, above all in the guest.
set_source_files_properties(buffer.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_dependencies(test_support redat)

# The GoogleTest fixture, and a main() that runs it on the adapters in REDAT_TEST_ADAPTERS.
add_library(test_main STATIC fixture.cpp)
target_link_libraries(test_main PUBLIC test_support GTest::gtest)
