# The targets are in every build, so that the tests replay what the fuzzer has found.
moonquake_library(moonquake_fuzz DIRS . PRIVATE moonquake_harness moonquake_triage)
moonquake_tests(fuzz_tests DIRS . LINK moonquake_fuzz moonquake::engine)
target_compile_definitions(fuzz_tests PRIVATE FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

add_library(fuzzer_entry OBJECT main/entry.cpp)
target_include_directories(fuzzer_entry PRIVATE ${PROJECT_SOURCE_DIR})
if(MOONQUAKE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry moonquake_fuzz)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
