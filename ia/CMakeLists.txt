# Descriptors, files and errors, without threads.
add_library(redat_system STATIC os/error.cpp os/fd.cpp os/kernel.cpp os/proc.cpp os/seccomp.cpp)
target_link_libraries(redat_system PUBLIC dat2_headers Threads::Threads)
redat_strict(redat_system)

add_library(redat_ia STATIC
  adapter.cpp byte_queue.cpp memory.cpp transport.cpp net/address.cpp net/interfaces.cpp net/lobby.cpp net/scope.cpp net/socket.cpp os/cancellation.cpp os/library.cpp
  os/log.cpp os/pages.cpp os/ptracer.cpp os/sandbox.cpp os/settings.cpp os/thread.cpp progress/background_thread.cpp
  progress/engine.cpp progress/engine_wait.cpp progress/lock.cpp progress/poll_set.cpp progress/priority.cpp
  progress/reactor.cpp progress/thread_record.cpp progress/yield.cpp)
target_link_libraries(redat_ia PUBLIC redat_conf redat_system Threads::Threads ${CMAKE_DL_LIBS})
redat_strict(redat_ia)

# The loader would allocate each thread's share of any other kind of thread-local storage with malloc.
target_compile_options(redat_ia PUBLIC -ftls-model=initial-exec)
# Packing a few scalar stores into a vector only lengthens the data path.
target_compile_options(redat_ia PUBLIC -fno-plt -fno-tree-slp-vectorize)
# So does a guess at a virtual call's target, since the provider is compiled apart from its transports.
target_compile_options(redat_ia PUBLIC $<$<CXX_COMPILER_ID:GNU>:-fno-devirtualize-speculatively>)
# Otherwise an edit anywhere shifts the data path within its cache lines, and shm's latency by 4%.
target_compile_options(redat_ia PUBLIC -falign-functions=64)

# Keeps a library that has a C++ run-time of its own off the process's allocator.
add_library(redat_heap OBJECT os/heap.cpp)
target_link_libraries(redat_heap PRIVATE redat_ia)
redat_strict(redat_heap)
set(wrapped malloc aligned_alloc realloc free mmap mmap64 munmap __cxa_get_globals __cxa_get_globals_fast)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(redat_heap INTERFACE ${wrapped})

# Nothing refers to a transport by name, so each is linked in whole.
add_library(redat_transports INTERFACE)
function(redat_transport name)
  add_library(redat_${name} OBJECT ${ARGN})
  target_link_libraries(redat_${name} PUBLIC redat_ia)
  redat_strict(redat_${name})
  target_link_libraries(redat_transports INTERFACE redat_${name} $<TARGET_OBJECTS:redat_${name}>)
endfunction()

redat_add_folders()
