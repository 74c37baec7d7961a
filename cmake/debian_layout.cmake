# CPack runs this on the staged files, to put them where Debian looks.
file(GLOB share LIST_DIRECTORIES true ${CPACK_TEMPORARY_DIRECTORY}/*/usr/share)

file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/snug/LICENSE ${share}/doc/snug/copyright)
execute_process(COMMAND gzip -9n ${share}/man/man1/snug.1 COMMAND_ERROR_IS_FATAL ANY)
