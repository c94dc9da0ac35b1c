find_package(GTest REQUIRED)

# Tests spend their time in the library, so optimising them only lengthens the build.
add_compile_options(-O0)

# What the tests labelled "quick" and "sanitize" need. Their folders add to these with add_dependencies, so that
# `./dev check` and the sanitizers compile nothing else.
add_custom_target(quick_tests)
add_custom_target(sanitize_tests)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT REDAT_SANITIZE)
  set(counts_instructions TRUE)
endif()

if(REDAT_CROSS)
  redat_add_folders(support api cross)
else()
  redat_add_folders()
endif()
