# Writes every file of FOLDER to OUTPUT as a C initializer: {name, bytes, size}.
# It runs while configuring, so that linters find the result without a build.
function(snug_embed folder output)
  file(GLOB paths CONFIGURE_DEPENDS ${folder}/*)
  list(FILTER paths INCLUDE REGEX "/[a-z_]+\\.(html|css|js|svg)$")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})

  set(rows "")
  foreach(path ${paths})
    get_filename_component(name ${path} NAME)
    file(SIZE ${path} size)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND rows "{\"${name}\", (const unsigned char[]){${bytes}}, ${size}},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "${rows}" @ONLY)
endfunction()
