add_library(redat_dapl OBJECT
  api/attributes.cpp api/connection.cpp api/counters.cpp api/endpoint.cpp api/event.cpp api/extension.cpp api/ia.cpp
  api/memory.cpp api/provider.cpp api/srq.cpp api/transfer.cpp objects/administration.cpp objects/cno.cpp
  objects/endpoint.cpp objects/endpoint_work.cpp objects/evd.cpp objects/ia.cpp objects/memory.cpp
  objects/service_point.cpp objects/srq.cpp runtime/balance.cpp runtime/call.cpp runtime/callbacks.cpp
  runtime/handle.cpp runtime/process.cpp runtime/reason.cpp runtime/shards.cpp)
target_link_libraries(redat_dapl PUBLIC redat_cm redat_conf redat_tls dat2)
target_compile_definitions(redat_dapl PRIVATE REDAT_MAJOR=${PROJECT_VERSION_MAJOR} REDAT_MINOR=${PROJECT_VERSION_MINOR})
redat_strict(redat_dapl)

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
