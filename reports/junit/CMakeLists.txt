find_package(pugixml REQUIRED)

moonquake_library(moonquake_junit DIRS . PUBLIC moonquake_merge PRIVATE pugixml::pugixml)
moonquake_tests(junit_tests DIRS . LINK moonquake_junit pugixml::pugixml)
