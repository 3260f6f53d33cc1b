find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# The code that the C and Python bindings share, which addresses peers by name.
moonquake_library(moonquake_bindings DIRS common PUBLIC moonquake::engine fmt::fmt
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
moonquake_tests(bindings_tests DIRS common LINK moonquake_bindings moonquake::faultproxy THREADS)

if(MOONQUAKE_BUILD_C)
  add_subdirectory(c)
endif()
if(MOONQUAKE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
