# What the portable build adds to an install, and CPack's settings for its archive and RPMs.

# Not beside the DAT libraries, whose folder goes into applications' LD_LIBRARY_PATH.
set(bundled ${CMAKE_INSTALL_LIBDIR}/redat)
# An RPATH, since a cluster's LD_LIBRARY_PATH often names an older C++ run-time.
foreach(tool datctl datd datrun)
  if(TARGET ${tool})
    set_property(TARGET ${tool} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${REDAT_BIN_TO_LIB}/redat)
    target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
  endif()
endforeach()
# This one must follow LD_LIBRARY_PATH to another DAT library.
target_link_options(datperf PRIVATE -static-libstdc++ -static-libgcc)

foreach(component runtime tools)
  install(CODE "
    set(root \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${CMAKE_CURRENT_LIST_DIR}/bundle.py\" ${component}
      \"${REDAT_PORTABLE_PREFIX}\" \"\${root}/${CMAKE_INSTALL_BINDIR}\" \"\${root}/${bundled}\"
      \"\${root}/${CMAKE_INSTALL_DOCDIR}/licenses\")
  " COMPONENT ${component})
endforeach()

set(CPACK_GENERATOR TGZ RPM)
set(CPACK_PACKAGE_FILE_NAME redat-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/archive.cmake)

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_DEV_PACKAGE_NAME redat-devel)
set(CPACK_RPM_DEV_PACKAGE_REQUIRES "redat-runtime = ${PROJECT_VERSION}-1")
set(CPACK_RPM_TOOLS_PACKAGE_REQUIRES ${CPACK_RPM_DEV_PACKAGE_REQUIRES})
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /opt /usr/lib/systemd /usr/lib/systemd/system /usr/share/man
  /usr/share/man/man1 /usr/share/man/man5 /usr/share/man/man7
  /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/pkgconfig)
# The rpm of RHEL 7 reads no zstd.
set(CPACK_RPM_COMPRESSION_TYPE gzip)
# The loader finds none of these libraries by itself, so the packages must not offer them to others. They bring
# every library that they link but the C library's, so the pattern drops all other names from what they require.
set(CPACK_RPM_PACKAGE_AUTOPROV no)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none
%define __requires_exclude ^(lib([^cdmpr]|c[^.]|d[^l]|m[^.]|p[^t]|r[^t])|/usr/bin/pkg-config)")
set(CPACK_RPM_SPEC_INSTALL_POST /bin/true)
