# These targets exist only in build-asan/, which has libFuzzer.
# It overrides the tests' -O0. Without SHELL:, CMake would drop it as a repeat of the sanitizers' -O1.
add_compile_options(SHELL:-O1)

# redat_fuzz(NAME [SOURCE...] [LIBRARIES LIBRARY...] [RUNS COUNT])
#
# Declares the target NAME_fuzz from NAME_fuzz.cpp and the product's SOURCEs, which are relative to the
# project's root, and a test that runs COUNT inputs grown from seeds/NAME/.
function(redat_fuzz name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" RUNS LIBRARIES)
  if(NOT arg_RUNS)
    set(arg_RUNS 20000)
  endif()
  set(target ${name}_fuzz)
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  if(NOT IS_DIRECTORY ${seeds})
    message(FATAL_ERROR "The fuzz target ${name} has no seeds in ${seeds}")
  endif()

  if(REDAT_SANITIZE MATCHES fuzzer)
    add_executable(${target} ${target}.cpp)
    foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} NORMALIZE)
      target_sources(${target} PRIVATE ${source})
    endforeach()
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(sanitize_tests ${target})

    # libFuzzer adds to its first folder, so each run starts with an empty one.
    add_test(NAME fuzz.${name} COMMAND sh -c [[rm -rf "$0" && mkdir "$0" && exec "$@"]] ${name}.corpus
      $<TARGET_FILE:${target}> -seed=1 -runs=${arg_RUNS} -entropic=0 -timeout=60 -artifact_prefix=${name}-
      ${name}.corpus ${seeds})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS sanitize PROCESSORS 4 TIMEOUT 300)
  else()
    # Never built: it gives clang-tidy and editors the flags.
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${target}.cpp)
  endif()
  target_link_libraries(${target} PRIVATE $<TARGET_NAME_IF_EXISTS:dat2_headers> ${arg_LIBRARIES})
endfunction()

file(GLOB declarations CONFIGURE_DEPENDS *.cmake)
foreach(declaration IN LISTS declarations)
  include(${declaration})
endforeach()
