find_package(fmt REQUIRED)

# Peers by name, for both languages.
moonquake_library(moonquake_bindings DIRS common PUBLIC moonquake::engine fmt::fmt)
moonquake_tests(bindings_tests DIRS common LINK moonquake_bindings moonquake::faultproxy THREADS)

if(MOONQUAKE_BUILD_C)
  add_subdirectory(c)
endif()
if(MOONQUAKE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
