# Tests only: `moonquake metrics`, and a running engine, under a real Prometheus.
find_package(prometheus-cpp REQUIRED)

moonquake_tests(metrics_tests DIRS .
  LINK moonquake_campaign moonquake_metrics moonquake::prometheus prometheus-cpp::pull)
if(TARGET metrics_tests)
  # It tests the rules and the dashboard, which sanitizers do not instrument.
  if(MOONQUAKE_SANITIZER)
    set_source_files_properties(monitoring_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
  endif()
  add_dependencies(metrics_tests moonquake)
  target_compile_definitions(metrics_tests PRIVATE
    MOONQUAKE_COMMAND="$<TARGET_FILE:moonquake>" MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}")
endif()
