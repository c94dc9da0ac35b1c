add_library(dat2_headers INTERFACE)
target_include_directories(dat2_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_library(dat2 SHARED adapters.cpp calls.cpp catalog.cpp common_calls.cpp extension.cpp ia_handles.cpp layer.cpp
  library.cpp locks.cpp providers.cpp report.cpp selection.cpp strerror.cpp)
redat_strict(dat2)
redat_own_runtime(dat2)
set_source_files_properties(common_calls.cpp PROPERTIES COMPILE_DEFINITIONS REDAT_DISPATCH="dat/dispatch.h")
target_link_libraries(dat2 PUBLIC dat2_headers PRIVATE redat_conf Threads::Threads ${CMAKE_DL_LIBS})
# The version script decides what is exported. The library is never unloaded, since the providers, the fork
# handlers and the record of closed handles all outlast a dlclose.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dat2 PROPERTIES VERSION 2.0.0 SOVERSION 2 CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${exports})
target_link_options(dat2 PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
