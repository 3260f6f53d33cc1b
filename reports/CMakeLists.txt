find_package(nlohmann_json REQUIRED)

moonquake_library(moonquake_reports DIRS results PRIVATE nlohmann_json::nlohmann_json)
moonquake_tests(reports_tests DIRS results LINK moonquake_reports)
