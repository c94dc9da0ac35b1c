# Descriptors, files and errors, without threads.
add_library(redat_system STATIC error.cpp fd.cpp proc.cpp)
target_link_libraries(redat_system PUBLIC dat2_headers)
redat_strict(redat_system)

add_library(redat_ia STATIC address.cpp engine.cpp engine_sources.cpp engine_wait.cpp interfaces.cpp lock.cpp log.cpp
  memory.cpp priority.cpp sandbox.cpp settings.cpp standby.cpp thread.cpp transport.cpp)
target_link_libraries(redat_ia PUBLIC redat_system Threads::Threads)
redat_strict(redat_ia)

# Nothing refers to a transport by name, so each is linked in whole.
add_library(redat_transports INTERFACE)
function(redat_transport name)
  add_library(redat_${name} OBJECT ${ARGN})
  target_link_libraries(redat_${name} PUBLIC redat_ia)
  redat_strict(redat_${name})
  target_link_libraries(redat_transports INTERFACE redat_${name} $<TARGET_OBJECTS:redat_${name}>)
endfunction()

redat_add_folders()
