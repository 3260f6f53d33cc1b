find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

moonquake_library(moonquake_reports DIRS text results PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
moonquake_tests(reports_tests DIRS text results LINK moonquake_reports)

find_package(SQLite3 3.37 REQUIRED)
moonquake_library(moonquake_history DIRS history PUBLIC moonquake_reports
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json SQLite::SQLite3)
moonquake_tests(history_tests DIRS history LINK moonquake_history SQLite::SQLite3)
if(TARGET history_tests)
  target_compile_definitions(history_tests PRIVATE MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}")
endif()

add_subdirectory(merge)
add_subdirectory(junit)
add_subdirectory(html)
add_subdirectory(triage)
add_subdirectory(metrics)
