# CPack reads this for each generator. The archive is one folder that holds bin/ and lib/.
if(CPACK_GENERATOR STREQUAL TGZ)
  set(CPACK_PACKAGING_INSTALL_PREFIX /)
endif()
