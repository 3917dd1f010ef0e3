cmake_minimum_required(VERSION 3.26...3.31)
project(MultiOrganSeg LANGUAGES C)

if(SKBUILD)
  set(KERNEL_DESTINATION MultiOrganSegLib)
  add_subdirectory(MultiOrganSegLib)
  # An editable install finds Resources beside the package.
  if(NOT SKBUILD_STATE STREQUAL "editable")
    install(DIRECTORY Resources/Models DESTINATION MultiOrganSegLib/Resources)
  endif()
  return()
endif()
