# Tests of the scripts, and the canary that proves a sanitizer to be on.
add_executable(canary canary/canary.cpp)
set_target_properties(canary PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(MOONQUAKE_SANITIZER)
  add_dependencies(threaded_tests canary)
  add_test(NAME Canary.EachSanitizerIsOn
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/canary/run ${MOONQUAKE_SANITIZER} $<TARGET_FILE:canary>)
  set_tests_properties(Canary.EachSanitizerIsOn PROPERTIES LABELS threads)
endif()

# Each function `test_Name` of the script is a test.
function(moonquake_script_tests suite script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} names REGEX "^test_[A-Za-z]+\\(")
  list(TRANSFORM names REPLACE "^test_([A-Za-z]+).*" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME ${suite}.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${name} ${ARGN})
    set_tests_properties(${suite}.${name} PROPERTIES TIMEOUT 300)
  endforeach()
endfunction()

# No sanitizer sees into a shell script, so these are left to the plain builds.
if(NOT MOONQUAKE_SANITIZER AND NOT MOONQUAKE_COVERAGE)
  moonquake_script_tests(Issues tests/issues_test)
  if(MOONQUAKE_BUILD_HARNESS)
    moonquake_script_tests(Nightly tests/nightly_test $<TARGET_FILE:moonquake> $<TARGET_FILE:canary>)
    moonquake_script_tests(Bisect tests/bisect_test $<TARGET_FILE:moonquake>)
  endif()
endif()
if(MOONQUAKE_BUILD_HARNESS)
  moonquake_script_tests(TriageCommand tests/triage_test $<TARGET_FILE:moonquake>)
  moonquake_script_tests(ReportCommand tests/report_test $<TARGET_FILE:moonquake>)
endif()
