# The toolchain file of `./dev package --portable`: the compiler, the glibc 2.17 sysroot and the libraries of the
# conda environment REDAT_PORTABLE_PREFIX, and nothing of the host's.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES REDAT_PORTABLE_PREFIX)
set(CMAKE_C_COMPILER ${REDAT_PORTABLE_PREFIX}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${REDAT_PORTABLE_PREFIX}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${REDAT_PORTABLE_PREFIX}/include)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--as-needed -Wl,-rpath-link,${REDAT_PORTABLE_PREFIX}/lib")

set(CMAKE_PREFIX_PATH ${REDAT_PORTABLE_PREFIX})
set(CMAKE_FIND_ROOT_PATH ${REDAT_PORTABLE_PREFIX})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${REDAT_PORTABLE_PREFIX}/lib/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})
