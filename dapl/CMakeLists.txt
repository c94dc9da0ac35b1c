add_library(redat SHARED administration.cpp api_connection.cpp api_endpoint.cpp api_event.cpp api_extension.cpp
  api_ia.cpp api_memory.cpp api_srq.cpp api_transfer.cpp attributes.cpp call.cpp cno.cpp counters.cpp endpoint.cpp
  endpoint_work.cpp evd.cpp handle.cpp ia.cpp memory.cpp process.cpp provider.cpp service_point.cpp srq.cpp)
target_link_libraries(redat PRIVATE redat_cm redat_transports redat_conf dat2)
target_compile_definitions(redat PRIVATE REDAT_MAJOR=${PROJECT_VERSION_MAJOR} REDAT_MINOR=${PROJECT_VERSION_MINOR})
redat_strict(redat)
# The data path is inlined across these files. Optimising the others at link time would only slow the build.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT REDAT_SANITIZE)
  set_source_files_properties(api_event.cpp api_transfer.cpp endpoint_work.cpp evd.cpp PROPERTIES COMPILE_OPTIONS -flto)
  target_link_options(redat PRIVATE -flto=auto)
endif()
# Never unloaded: a registry reads the first word of a handle, even of one that was freed.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(redat PROPERTIES VERSION 2.0.0 SOVERSION 2 LINK_DEPENDS ${exports})
target_link_options(redat PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
