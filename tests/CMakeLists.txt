find_package(GTest REQUIRED)

# Tests spend their time in the library, so optimising them only lengthens the build.
add_compile_options(-O0)

redat_add_folders()
