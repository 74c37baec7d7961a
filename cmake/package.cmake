# What `make install` installs, and the Debian package of it.

# The man page and the completions are printed from the program's own table of flags.
add_executable(print_manual packaging/manuals/main.c packaging/manuals/man_page.c
  packaging/manuals/completion.c)
target_link_libraries(print_manual PRIVATE snug_cli)

set(manuals "")
function(snug_manual kind name folder)
  set(template ${PROJECT_SOURCE_DIR}/packaging/manuals/template.${kind})
  set(output ${PROJECT_BINARY_DIR}/share/${name})
  add_custom_command(OUTPUT ${output} COMMAND print_manual ${kind} ${template} ${output}
    DEPENDS print_manual ${template} VERBATIM)
  install(FILES ${output} DESTINATION ${folder})
  set(manuals ${manuals} ${output} PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
  snug_manual(man snug.1 share/man/man1)
  snug_manual(bash snug share/bash-completion/completions)
  snug_manual(zsh _snug share/zsh/site-functions)
  snug_manual(fish snug.fish share/fish/vendor_completions.d)
endif()
add_custom_target(manuals ALL DEPENDS ${manuals})

install(TARGETS snug)
install(FILES packaging/systemd/snug.service DESTINATION lib/systemd/system)
install(FILES README.md LICENSE DESTINATION share/doc/snug)
install(DIRECTORY docs packaging/examples DESTINATION share/doc/snug)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The snug maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server that plans its memory before it loads")
set(CPACK_PACKAGE_DESCRIPTION "A model that does not fit is refused at once, with changes that do fit.
One that fits never goes above its plan. It speaks the OpenAI and Anthropic APIs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

# The GPU plug-in goes on using its ggml's folder, so only one for the system's ggml can travel.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_COMPONENTS_ALL Unspecified)
if(SNUG_GGML STREQUAL "/usr")
  list(APPEND CPACK_COMPONENTS_ALL gpu)
endif()

include(CPack)
