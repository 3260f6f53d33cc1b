find_package(fmt REQUIRED)

moonquake_library(moonquake_faultproxy
  DIRS transport verbs network device fabric gpu
  PUBLIC moonquake::engine
  PRIVATE fmt::fmt)
target_include_directories(moonquake_faultproxy PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_library(moonquake::faultproxy ALIAS moonquake_faultproxy)

if(MOONQUAKE_BUILD_HARNESS)
  add_subdirectory(standin)
  add_subdirectory(preload)
endif()

moonquake_tests(faultproxy_tests DIRS transport verbs network LINK moonquake::faultproxy THREADS)
moonquake_tests(device_tests DIRS device fabric LINK moonquake::faultproxy fmt::fmt THREADS)
moonquake_tests(conformance_tests DIRS conformance LINK moonquake::faultproxy fmt::fmt)
