cmake_minimum_required(VERSION 3.25)
project(redat VERSION 2.0.0 DESCRIPTION "DAT 2.0 over verbs, shared memory and TCP" LANGUAGES C CXX)

include(cmake/layout.cmake)
include(CTest)
include(cmake/compiler.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# The build tree has the shape of an install, so programs and tests find their parts the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(REDAT_MINIMAL "Build only the libraries and datperf, which need neither gRPC nor Boost" OFF)
redat_add_folders(conf dat dat12 ia state cm dapl)
# For every tool. Before glibc 2.34, threads are a library of their own.
link_libraries(Threads::Threads)
if(REDAT_MINIMAL)
  redat_add_folders(tools/common tools/datperf tools/pmi)
else()
  redat_add_folders(proto tools)
endif()
add_subdirectory(packaging)
if(BUILD_TESTING AND (REDAT_CROSS OR NOT REDAT_MINIMAL))
  redat_add_folders(tests)
endif()
