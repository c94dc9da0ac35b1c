# CPack runs this on the staged packages. It links the programs and their support files into /usr.
set(root ${CPACK_PACKAGING_INSTALL_PREFIX})

function(make_public_directory path)
  file(MAKE_DIRECTORY ${path})
  # Whatever the umask: dpkg gives a new system directory the mode that it has in the package.
  while(NOT path MATCHES "/usr$")
    file(CHMOD ${path} PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
    cmake_path(GET path PARENT_PATH path)
  endwhile()
  file(CHMOD ${path} PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
endfunction()

set(tools ${CPACK_TEMPORARY_DIRECTORY}/tools)
file(GLOB files RELATIVE ${tools}${root}
  ${tools}${root}/bin/* ${tools}${root}/share/man/man*/* ${tools}${root}/share/bash-completion/completions/*
  ${tools}${root}/lib/systemd/system/*)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  make_public_directory(${tools}/usr/${folder})
  file(CREATE_LINK ${root}/${file} ${tools}/usr/${file} SYMBOLIC)
endforeach()

# A copy, since pkg-config would take ${pcfiledir} from a link's own place.
set(dev ${CPACK_TEMPORARY_DIRECTORY}/dev)
file(GLOB_RECURSE pc_file RELATIVE ${dev} ${dev}${root}/dat2.pc)
cmake_path(GET pc_file PARENT_PATH pc_folder)
file(READ ${dev}/${pc_file} text)
string(REPLACE [[${pcfiledir}]] /${pc_folder} text "${text}")
make_public_directory(${dev}/usr/share/pkgconfig)
file(WRITE ${dev}/usr/share/pkgconfig/dat2.pc "${text}")
file(CHMOD ${dev}/usr/share/pkgconfig/dat2.pc PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
