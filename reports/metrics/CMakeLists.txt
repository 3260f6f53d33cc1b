find_package(CURL 7.85 REQUIRED)
find_package(prometheus-cpp REQUIRED)

moonquake_library(moonquake_metrics DIRS .
  PUBLIC moonquake_history prometheus-cpp::core
  PRIVATE prometheus-cpp::pull CURL::libcurl fmt::fmt)
install(DIRECTORY monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/moonquake)
