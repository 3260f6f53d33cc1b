find_package(prometheus-cpp REQUIRED)

moonquake_library(moonquake_prometheus DIRS . PUBLIC moonquake::engine prometheus-cpp::core)
target_include_directories(moonquake_prometheus PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(moonquake::prometheus ALIAS moonquake_prometheus)

moonquake_tests(engine_prometheus_tests DIRS . LINK moonquake::prometheus)
