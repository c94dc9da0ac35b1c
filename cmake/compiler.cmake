# Compiler settings shared by every folder.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(REDAT_WERROR "Treat warnings in the source as errors" OFF)
set(REDAT_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include_directories(${PROJECT_SOURCE_DIR})

if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  # Otherwise fstat fails on a file whose inode number needs more than 32 bits.
  add_compile_definitions(_FILE_OFFSET_BITS=64)
  # gcc 12 sees an overlap wherever a literal is put before a std::string.
  add_compile_options(-Wno-restrict)
endif()

# Most of a file's compile time goes to the headers that all files share, so each target is compiled as one unit.
# File-local names must therefore be unique within a target and namespace.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(REDAT_SANITIZE)
  add_compile_options(-fsanitize=${REDAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_compile_definitions(REDAT_SANITIZED)
  add_link_options(-fsanitize=${REDAT_SANITIZE})
  # A C caller may pass any integer as an enum, and compilers allow for that unless given -fstrict-enums.
  if(REDAT_SANITIZE MATCHES undefined)
    add_compile_options(-fno-sanitize=enum)
  endif()
  # The only fences pair with another process's, which the sanitizer does not see.
  if(REDAT_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wno-tsan)
  endif()
endif()

# Relative paths in the cache keys let every checkout share one cache.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# Strict warnings, for source targets. Tests do without.
function(redat_strict target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wconversion -Wformat=2
    $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor -Woverloaded-virtual> $<$<BOOL:${REDAT_WERROR}>:-Werror>)
endfunction()

# Makes a library need only the C library. Its version script must hide the C++ run-time that it takes in, so that
# it cannot clash with the application's. A sanitizer's run-time needs the shared one.
function(redat_own_runtime target)
  if(NOT REDAT_SANITIZE)
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unwinder.cpp)
    target_link_libraries(${target} PRIVATE Threads::Threads)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--no-undefined)
  endif()
endfunction()

# Adds the named folders that have a CMakeLists.txt; with no names, every such subfolder.
function(redat_add_folders)
  set(folders ${ARGN})
  if(NOT folders)
    set(folders *)
  endif()
  foreach(folder IN LISTS folders)
    file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH found)
      add_subdirectory(${found})
    endforeach()
  endforeach()
endfunction()
