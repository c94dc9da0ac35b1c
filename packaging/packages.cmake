# The Debian packages, or for the portable build an archive and RPMs. A package holds an ordinary install under
# /opt/redat, where nothing can collide with the stock uDAPL, and a few links into it from /usr.
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/redat)
set(CPACK_PACKAGE_CONTACT "The redat project")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish_staging.cmake)
set(CPACK_COMPONENTS_ALL runtime dev tools compat)

if(REDAT_PORTABLE_PREFIX)
  include(portable.cmake)
else()
  include(debian.cmake)
endif()
include(compat/compat.cmake)

include(CPack)
cpack_add_component(runtime DESCRIPTION "The DAT libraries, libdat2.so.2 and libdat.so.1, their provider, and the manual.")
cpack_add_component(dev DEPENDS runtime DESCRIPTION "Headers, examples, and files for pkg-config and CMake.")
cpack_add_component(tools DEPENDS runtime DESCRIPTION "datctl, datd, datperf and datrun.")
cpack_add_component(compat DEPENDS runtime DESCRIPTION "Puts redat where the stock uDAPL's libraries are.")
