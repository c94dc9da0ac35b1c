foreach(suite Examples Packages Compat)
  string(TOLOWER ${suite} name)
  add_test(NAME package.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.py ${PROJECT_BINARY_DIR} ${suite})
  # Each installs the build, which writes a manifest into it.
  set_tests_properties(package.${name} PROPERTIES TIMEOUT 600 RESOURCE_LOCK install_manifest)
endforeach()
