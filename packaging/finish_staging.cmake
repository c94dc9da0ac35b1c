# CPack runs this on the staged packages. Chiefly, it links the programs and their files into /usr.
set(root ${CPACK_PACKAGING_INSTALL_PREFIX})

# The builder's umask must not reach the packages: a new directory gets the mode that it has there.
function(open_to_all)
  execute_process(COMMAND chmod -R u=rwX,go=rX ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

if(CPACK_GENERATOR STREQUAL TGZ)
  # They would have to name the place where it is unpacked.
  file(REMOVE_RECURSE ${CPACK_TEMPORARY_DIRECTORY}/lib/systemd)
  open_to_all()
  return()
endif()

foreach(package runtime tools)
  set(staged ${CPACK_TEMPORARY_DIRECTORY}/${package})
  file(GLOB files RELATIVE ${staged}${root}
    ${staged}${root}/bin/* ${staged}${root}/share/man/man*/* ${staged}${root}/share/bash-completion/completions/*
    ${staged}${root}/lib/systemd/system/*)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${staged}/usr/${folder})
    # The stock uDAPL has a dat.conf(5) too, so ours goes in a section of its own, 5redat.
    string(REGEX REPLACE [[/dat\.conf\.5$]] /dat.conf.5redat link ${file})
    file(CREATE_LINK ${root}/${file} ${staged}/usr/${link} SYMBOLIC)
  endforeach()
endforeach()

# Copies, since pkg-config would take ${pcfiledir} from a link's own place.
set(dev ${CPACK_TEMPORARY_DIRECTORY}/dev)
file(GLOB_RECURSE pc_files RELATIVE ${dev} ${dev}${root}/*.pc)
foreach(pc_file IN LISTS pc_files)
  cmake_path(GET pc_file PARENT_PATH pc_folder)
  cmake_path(GET pc_file FILENAME pc_name)
  file(READ ${dev}/${pc_file} text)
  string(REPLACE [[${pcfiledir}]] /${pc_folder} text "${text}")
  file(WRITE ${dev}/usr/share/pkgconfig/${pc_name} "${text}")
endforeach()

# dpkg-shlibdeps would credit libdat2.so.2 to the stock libdapl2. CPack runs it in each package's folder, and
# removes debian/ afterwards.
if(CPACK_GENERATOR STREQUAL DEB)
  foreach(package runtime tools)
    file(WRITE ${CPACK_TEMPORARY_DIRECTORY}/${package}/debian/shlibs.local "libdat2 2\n")
  endforeach()
endif()

open_to_all()
