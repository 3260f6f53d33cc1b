find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Peers by name, for both languages.
moonquake_library(moonquake_bindings DIRS common PUBLIC moonquake::engine fmt::fmt
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
moonquake_tests(bindings_tests DIRS common LINK moonquake_bindings moonquake::faultproxy THREADS)

if(MOONQUAKE_BUILD_C)
  add_subdirectory(c)
endif()
if(MOONQUAKE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
