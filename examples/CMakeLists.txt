# A project of its own, built against an installed redat:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/opt/redat && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(redat_examples LANGUAGES C CXX)

find_package(redat 1.0 REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(Threads REQUIRED)

add_executable(dat_echo echo.c)
target_link_libraries(dat_echo PRIVATE redat::dat2)

add_executable(asio_echo_server asio_echo_server.cpp)
target_compile_features(asio_echo_server PRIVATE cxx_std_17)
target_link_libraries(asio_echo_server PRIVATE redat::dat2 Boost::boost Threads::Threads)
