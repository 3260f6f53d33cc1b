cmake_minimum_required(VERSION 3.25)
project(moonquake VERSION 0.1.0 LANGUAGES CXX)

option(MOONQUAKE_BUILD_HARNESS "Build the moonquake command" ${PROJECT_IS_TOP_LEVEL})
option(MOONQUAKE_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(MOONQUAKE_WERROR "Treat warnings as errors" OFF)
set(MOONQUAKE_SANITIZER "" CACHE STRING "asan (with LSan and UBSan), tsan, or empty")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/targets.cmake)

add_subdirectory(engine)
add_subdirectory(faultproxy)
if(MOONQUAKE_BUILD_HARNESS)
  add_subdirectory(reports)
  add_subdirectory(harness)
endif()
if(MOONQUAKE_BUILD_TESTS)
  add_subdirectory(engine/examples)
  add_test(NAME Mutants.EveryPatchApplies COMMAND ${PROJECT_SOURCE_DIR}/ci/mutants/run --check)
endif()

include(cmake/package.cmake)
