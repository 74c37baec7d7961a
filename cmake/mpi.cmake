# The MPI plug-in, built where there is an MPI. It alone links one, so snug runs where there is none.
option(SNUG_MPI "Build the MPI plug-in if an MPI is found" ON)
if(NOT SNUG_MPI OR CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(MPI 3 QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "There is no MPI, so this snug will not run --tp or --pp as ranks")
  return()
endif()

add_library(snug_mpi MODULE src/cluster/ranks/mpi/plugin.c src/base/error.c)
target_include_directories(snug_mpi PRIVATE src)
target_link_libraries(snug_mpi PRIVATE MPI::MPI_C)
target_compile_definitions(snug_mpi PRIVATE SNUG_MPI_LAUNCHER="${MPIEXEC_EXECUTABLE}")
set_target_properties(snug_mpi PROPERTIES PREFIX "" OUTPUT_NAME snug-mpi SUFFIX .so
  C_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)

add_dependencies(snug snug_mpi)
install(TARGETS snug_mpi DESTINATION lib/snug)

# It is loaded into mpirun, which has no sanitizer.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(snug_loopback MODULE src/cluster/ranks/mpi/loopback.c)
  target_link_libraries(snug_loopback PRIVATE ${CMAKE_DL_LIBS})
  target_compile_options(snug_loopback PRIVATE -fno-sanitize=all)
  target_link_options(snug_loopback PRIVATE -fno-sanitize=all)
  set_target_properties(snug_loopback PROPERTIES PREFIX "" OUTPUT_NAME snug-loopback SUFFIX .so)

  add_dependencies(snug snug_loopback)
  install(TARGETS snug_loopback DESTINATION lib/snug)
endif()
