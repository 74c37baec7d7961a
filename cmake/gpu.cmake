# The GPU plug-in. It alone links ggml, so it alone has a run path into ggml's folder, whose other
# libraries would otherwise stand in for snug's.
set(SNUG_GGML "" CACHE PATH "The prefix of a ggml to build the GPU plug-in with")

# The program and the plug-in share structs and a layout, so each carries a digest of those.
file(GLOB shared_sources src/backend/*.h src/backend/ops/*.h src/backend/gpu/*.h
  src/backend/gpu/layout.c src/base/arena.h src/base/blocks.h src/base/dtype.h src/base/error.h)
set(digest "")
foreach(source ${shared_sources})
  file(MD5 ${source} own)
  string(MD5 digest "${digest}${own}")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_sources})
set_source_files_properties(src/backend/gpu/plugin.c src/backend/ggml/plugin.c PROPERTIES
  COMPILE_DEFINITIONS SNUG_GPU_SOURCES="${digest}")

if(NOT SNUG_GGML)
  return()
endif()

# Nothing below is cached, as the prefix may change, and so may what is in it.
foreach(variable ggml_include ggml_library ggml_base)
  unset(${variable} CACHE)
endforeach()
find_path(ggml_include ggml-backend.h PATHS ${SNUG_GGML}/include NO_DEFAULT_PATH REQUIRED)
set(folders ${SNUG_GGML}/lib/${CMAKE_LIBRARY_ARCHITECTURE} ${SNUG_GGML}/lib64 ${SNUG_GGML}/lib)
find_library(ggml_library ggml PATHS ${folders} NO_DEFAULT_PATH REQUIRED)
find_library(ggml_base ggml-base PATHS ${folders} NO_DEFAULT_PATH REQUIRED)
get_filename_component(ggml_folder ${ggml_library} DIRECTORY)

file(WRITE ${CMAKE_BINARY_DIR}/ggml_version.c
  "#include <ggml.h>\n#include <stdio.h>\nint main(void) { return fputs(ggml_version(), stdout) < 0; }\n")
try_run(ggml_status ggml_compiles ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/ggml_version.c
  CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${ggml_include} LINK_LIBRARIES ${ggml_base}
  RUN_OUTPUT_VARIABLE ggml_version)
if(NOT ggml_status EQUAL 0 OR ggml_version VERSION_LESS 0.12)
  message(FATAL_ERROR "snug needs ggml 0.12 or later as shared libraries, and ${SNUG_GGML} has "
    "'${ggml_version}'. Run: make gpu GGML=conda-forge")
endif()

# Where its back ends are, if they are modules.
set(ggml_backends ${ggml_folder})
file(GLOB modules ${SNUG_GGML}/bin/libggml-cpu* ${SNUG_GGML}/libexec/libggml-cpu*
  ${ggml_folder}/ggml/*/libggml-cpu*)
if(modules)
  list(GET modules 0 module)
  get_filename_component(ggml_backends ${module} DIRECTORY)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/backend/ggml/*.c)
add_library(snug_ggml MODULE ${sources} src/backend/gpu/layout.c
  src/base/arena.c src/base/blocks.c src/base/error.c src/base/os.c src/base/size.c)
target_include_directories(snug_ggml PRIVATE src)
target_include_directories(snug_ggml SYSTEM PRIVATE ${ggml_include})
target_link_libraries(snug_ggml PRIVATE ${ggml_library} ${ggml_base} Threads::Threads m)
target_compile_options(snug_ggml PRIVATE -O3)
target_compile_definitions(snug_ggml PRIVATE
  SNUG_GGML_VERSION="${ggml_version}" SNUG_GGML_BACKENDS="${ggml_backends}")
set_target_properties(snug_ggml PROPERTIES PREFIX "" OUTPUT_NAME snug-ggml SUFFIX .so
  C_VISIBILITY_PRESET hidden INSTALL_RPATH ${ggml_folder})

# ggml's functions change between versions that share a library name.
file(READ ${ggml_include}/ggml.h header)
if(header MATCHES "ggml_gated_delta_net\\([^)]*int64_t")
  target_compile_definitions(snug_ggml PRIVATE SNUG_GGML_COUNTS_SNAPSHOTS)
endif()
if(header MATCHES "ggml_prec_set_acc\\(")
  target_compile_definitions(snug_ggml PRIVATE SNUG_GGML_HAS_PREC_SET_ACC)
endif()

add_dependencies(snug snug_ggml)
install(TARGETS snug_ggml DESTINATION lib/snug COMPONENT gpu)
