# find_package(moonquake) gives the static libraries moonquake::engine and moonquake::faultproxy.
# COMPONENTS prometheus adds moonquake::prometheus, and prometheus-cpp's own targets.
# COMPONENTS transfer_engine, by itself, gives only the C library, and needs nothing else.
include(${CMAKE_CURRENT_LIST_DIR}/moonquake-c-targets.cmake OPTIONAL)
if(TARGET moonquake::transfer_engine)
  set(moonquake_transfer_engine_FOUND TRUE)
elseif(moonquake_FIND_REQUIRED_transfer_engine)
  set(moonquake_FOUND FALSE)
  set(moonquake_NOT_FOUND_MESSAGE "moonquake::transfer_engine needs a build with MOONQUAKE_BUILD_C")
  return()
endif()
if(moonquake_FIND_COMPONENTS STREQUAL "transfer_engine")
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(spdlog)
find_dependency(yaml-cpp)
find_dependency(PkgConfig)

pkg_check_modules(ibverbs QUIET IMPORTED_TARGET libibverbs)
pkg_check_modules(netlink QUIET IMPORTED_TARGET libnl-3.0)
pkg_check_modules(hwloc QUIET IMPORTED_TARGET hwloc)
pkg_check_modules(uring QUIET IMPORTED_TARGET liburing)
pkg_check_modules(sodium QUIET IMPORTED_TARGET libsodium)
pkg_check_modules(hiredis QUIET IMPORTED_TARGET hiredis)
pkg_check_modules(curl QUIET IMPORTED_TARGET libcurl)
if(NOT sodium_FOUND OR NOT hiredis_FOUND OR NOT curl_FOUND)
  set(moonquake_FOUND FALSE)
  string(CONCAT moonquake_NOT_FOUND_MESSAGE "moonquake needs libsodium, hiredis and libcurl "
    "(Debian: libsodium-dev, libhiredis-dev, libcurl4-openssl-dev)")
  return()
endif()
if(NOT ibverbs_FOUND OR NOT netlink_FOUND OR NOT hwloc_FOUND OR NOT uring_FOUND)
  set(moonquake_FOUND FALSE)
  string(CONCAT moonquake_NOT_FOUND_MESSAGE
    "moonquake needs libibverbs, libnl, hwloc and liburing "
    "(Debian: libibverbs-dev, libnl-3-dev, libhwloc-dev, liburing-dev)")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/moonquake-targets.cmake)

set(moonquake_prometheus_targets ${CMAKE_CURRENT_LIST_DIR}/moonquake-prometheus-targets.cmake)
if("prometheus" IN_LIST moonquake_FIND_COMPONENTS AND EXISTS ${moonquake_prometheus_targets})
  find_package(prometheus-cpp QUIET)
  if(prometheus-cpp_FOUND)
    include(${moonquake_prometheus_targets})
    set(moonquake_prometheus_FOUND TRUE)
  endif()
endif()
if(moonquake_FIND_REQUIRED_prometheus AND NOT moonquake_prometheus_FOUND)
  set(moonquake_FOUND FALSE)
  string(CONCAT moonquake_NOT_FOUND_MESSAGE
    "moonquake::prometheus needs a build with MOONQUAKE_BUILD_PROMETHEUS, and prometheus-cpp "
    "(Debian: prometheus-cpp-dev libcivetweb-dev libcurl4-openssl-dev zlib1g-dev)")
endif()
