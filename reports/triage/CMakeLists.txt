find_package(fmt REQUIRED)
find_package(pugixml REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED re2)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

moonquake_library(moonquake_triage DIRS . shapes PUBLIC moonquake_reports
  PRIVATE moonquake_merge fmt::fmt pugixml::pugixml ${re2_LINK_LIBRARIES} PkgConfig::xxhash)
moonquake_tests(triage_tests DIRS . LINK moonquake_triage)
if(TARGET triage_tests)
  target_compile_definitions(triage_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
endif()
