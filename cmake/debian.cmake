# CPack runs this on the staged files, to put them where Debian looks and to find what they need.
file(GLOB usr LIST_DIRECTORIES true ${CPACK_TEMPORARY_DIRECTORY}/*/usr)

file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
file(RENAME ${usr}/share/doc/snug/LICENSE ${usr}/share/doc/snug/copyright)
execute_process(COMMAND gzip -9n ${usr}/share/man/man1/snug.1 COMMAND_ERROR_IS_FATAL ANY)

# The packages of the libraries that some files link. dpkg-shlibdeps expects Debian's folders.
function(find_packages_for variable)
  set(folder ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
  file(WRITE ${folder}/debian/control "")
  file(MAKE_DIRECTORY ${usr}/../DEBIAN)
  execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${ARGN} WORKING_DIRECTORY ${folder}
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE ${usr}/../DEBIAN)

  string(REPLACE "shlibs:Depends=" "" found "${found}")
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()

find_packages_for(needed ${usr}/bin/snug)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libzmq5, ${needed}")

# snug runs without its plug-ins, so what they need is only recommended.
file(GLOB plug_ins ${usr}/lib/snug/*.so)
if(plug_ins)
  find_packages_for(wanted ${plug_ins})
  if(wanted MATCHES "libopenmpi")
    string(APPEND wanted ", openmpi-bin")
  endif()
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "${wanted}")
endif()
