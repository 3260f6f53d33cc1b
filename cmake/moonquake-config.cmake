# find_package(moonquake) gives the static libraries moonquake::engine and moonquake::faultproxy.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(spdlog)
find_dependency(PkgConfig)

pkg_check_modules(ibverbs QUIET IMPORTED_TARGET libibverbs)
if(NOT ibverbs_FOUND)
  set(moonquake_FOUND FALSE)
  set(moonquake_NOT_FOUND_MESSAGE "moonquake needs libibverbs (Debian: libibverbs-dev)")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/moonquake-targets.cmake)
