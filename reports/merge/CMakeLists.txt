moonquake_library(moonquake_merge DIRS . PUBLIC moonquake_reports)
moonquake_tests(merge_tests DIRS . LINK moonquake_merge)
