add_library(dat2_headers INTERFACE)
target_include_directories(dat2_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
