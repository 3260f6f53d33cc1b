# The commit is looked up at every build, into a file that is touched only when it has changed.
set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cpp)
add_custom_target(moonquake_build_info
  COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR} -D VERSION=${PROJECT_VERSION}
          -D SANITIZER=${MOONQUAKE_SANITIZER} -D OUTPUT=${build_info}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/build_info.cmake
  BYPRODUCTS ${build_info}
  COMMENT "Looking up the commit"
  VERBATIM)

moonquake_library(moonquake_generate DIRS generate PRIVATE moonquake_harness nlohmann_json::nlohmann_json)

moonquake_glob(command_sources "*.cpp" .)
list(FILTER command_sources EXCLUDE REGEX "_test\\.cpp$")
add_executable(moonquake ${command_sources} ${build_info})
add_dependencies(moonquake moonquake_build_info)
target_include_directories(moonquake PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(moonquake PRIVATE moonquake_campaign moonquake_explore moonquake_live CLI11::CLI11)
target_link_libraries(moonquake PRIVATE moonquake_html moonquake_junit moonquake_generate)
target_link_libraries(moonquake PRIVATE moonquake_triage moonquake_history moonquake_known)
target_link_libraries(moonquake PRIVATE moonquake_metrics moonquake_bench moonquake_exec)
# CLI11 is slow to optimise, and runs once. But the linker gives this file's copies of the standard
# library's templates to the whole program, so a release cannot leave them unoptimised.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS $<IF:$<CONFIG:Release>,-O1,-O0>)
# Symbols are bound at start-up, or each forked child would look the same ones up again.
target_link_options(moonquake PRIVATE LINKER:-z,now)
install(TARGETS moonquake)

function(moonquake_install_generated what name destination)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/generated/${name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
  add_custom_command(OUTPUT ${file} COMMAND moonquake generate ${what} > ${file} DEPENDS moonquake)
  add_custom_target(moonquake_${what} ALL DEPENDS ${file})
  install(FILES ${file} DESTINATION ${destination})
endfunction()
moonquake_install_generated(schema scenario.schema.json ${CMAKE_INSTALL_DATADIR}/moonquake)
moonquake_install_generated(profile-schema profile.schema.json ${CMAKE_INSTALL_DATADIR}/moonquake)
moonquake_install_generated(man moonquake.1 ${CMAKE_INSTALL_MANDIR}/man1)
moonquake_install_generated(completion moonquake ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

if(MOONQUAKE_BUILD_PROMETHEUS)
  add_subdirectory(metrics)
endif()

moonquake_tests(cli_tests DIRS . LINK moonquake_campaign moonquake_lockstep)
if(TARGET cli_tests)
  add_dependencies(cli_tests moonquake)
  set_property(SOURCE command_test.cpp PROPERTY COMPILE_DEFINITIONS
    MOONQUAKE_COMMAND="$<TARGET_FILE:moonquake>" MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}")
endif()
