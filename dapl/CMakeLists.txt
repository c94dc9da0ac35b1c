add_library(redat_dapl OBJECT administration.cpp api_connection.cpp api_endpoint.cpp api_event.cpp
  api_extension.cpp api_ia.cpp api_memory.cpp api_srq.cpp api_transfer.cpp attributes.cpp balance.cpp call.cpp callbacks.cpp
  cno.cpp counters.cpp endpoint.cpp endpoint_work.cpp evd.cpp handle.cpp ia.cpp memory.cpp process.cpp
  provider.cpp reason.cpp service_point.cpp shards.cpp srq.cpp)
target_link_libraries(redat_dapl PUBLIC redat_cm redat_conf redat_tls dat2)
target_compile_definitions(redat_dapl PRIVATE REDAT_MAJOR=${PROJECT_VERSION_MAJOR} REDAT_MINOR=${PROJECT_VERSION_MINOR})
redat_strict(redat_dapl)
# The data path is inlined across these files. Optimising the others at link time would only slow the build.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT REDAT_SANITIZE)
  set_source_files_properties(api_event.cpp api_transfer.cpp endpoint_work.cpp evd.cpp PROPERTIES COMPILE_OPTIONS -flto)
  target_link_options(redat_dapl INTERFACE -flto=auto)
endif()

# Links a libredat.so.2. It is never unloaded: a registry reads the first word of a handle, even of a freed one.
function(redat_provider target)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE redat_dapl redat_transports)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME redat VERSION 2.0.0 SOVERSION 2 LINK_DEPENDS ${exports})
  # The registry that loads it is there already, and valgrind would report the loader's reading of a run path.
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
endfunction()

redat_provider(redat)
redat_own_runtime(redat)
# A sanitizer must see every allocation.
if(NOT REDAT_SANITIZE)
  target_link_libraries(redat PRIVATE redat_heap)
endif()
