# A user's project, which knows Moonquake only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(moonquake_user LANGUAGES CXX)

find_package(moonquake 0.1 REQUIRED)

# One source file for each header, which includes nothing else.
file(GLOB headers RELATIVE ${CMAKE_PREFIX_PATH}/include ${CMAKE_PREFIX_PATH}/include/moonquake/*)
if(NOT "moonquake/engine.h" IN_LIST headers)
  message(FATAL_ERROR "the headers were not found")
endif()
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  list(APPEND lone_headers ${PROJECT_BINARY_DIR}/${header}.cpp)
endforeach()

add_executable(user user.cpp ${lone_headers})
target_link_libraries(user PRIVATE moonquake::engine moonquake::faultproxy)

if(TARGET prometheus-cpp::core)
  message(FATAL_ERROR "the engine alone must not need prometheus-cpp")
endif()
if(HAS_PROMETHEUS)
  find_package(moonquake 0.1 REQUIRED COMPONENTS prometheus)
  add_executable(monitored monitored.cpp)
  target_link_libraries(monitored PRIVATE moonquake::prometheus prometheus-cpp::pull)
endif()
