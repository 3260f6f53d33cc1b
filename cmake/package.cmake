# Installs the libraries as a CMake package.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/moonquake)

foreach(library engine faultproxy)
  set_target_properties(moonquake_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS moonquake_${library} EXPORT moonquake-targets)
  install(DIRECTORY ${library}/include/moonquake TYPE INCLUDE PATTERN internal EXCLUDE)
endforeach()
install(EXPORT moonquake-targets NAMESPACE moonquake:: DESTINATION ${package_dir})

# It has its own export set, so that a program which does not ask for it needs no prometheus-cpp.
if(MOONQUAKE_BUILD_PROMETHEUS)
  set_target_properties(moonquake_prometheus PROPERTIES EXPORT_NAME prometheus)
  install(TARGETS moonquake_prometheus EXPORT moonquake-prometheus-targets)
  install(DIRECTORY engine/api/prometheus/include/moonquake TYPE INCLUDE)
  install(EXPORT moonquake-prometheus-targets NAMESPACE moonquake:: DESTINATION ${package_dir})
endif()

if(MOONQUAKE_BUILD_C)
  install(TARGETS transfer_engine EXPORT moonquake-c-targets)
  install(FILES bindings/c/include/transfer_engine_c.h TYPE INCLUDE)
  install(EXPORT moonquake-c-targets NAMESPACE moonquake:: DESTINATION ${package_dir})
endif()

set(find_dependencies "")
foreach(name IN LISTS moonquake_engine_libraries)
  # nlohmann-json is only headers, so it has no module and a user needs nothing of it.
  if(${name}_module)
    string(APPEND find_dependencies
      "moonquake_find_dependency(${name} ${${name}_module} \"${${name}_package}\")\n")
  endif()
endforeach()
configure_file(cmake/moonquake-config.cmake.in package/moonquake-config.cmake @ONLY)
write_basic_package_version_file(moonquake-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/moonquake-config.cmake
              ${PROJECT_BINARY_DIR}/moonquake-config-version.cmake
        DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
if(MOONQUAKE_BUILD_HARNESS)
  install(FILES README.md CHANGELOG.md TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
  install(DIRECTORY profiles scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/moonquake)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(${CMAKE_CURRENT_LIST_DIR}/debian.cmake)
endif()

# An instrumented library needs flags that the package does not pass on.
if(MOONQUAKE_BUILD_TESTS AND NOT MOONQUAKE_SANITIZER AND NOT MOONQUAKE_COVERAGE
   AND NOT MOONQUAKE_SWITCH_POINTS)
  add_test(NAME Package.BuildsAProgramAndEachHeaderAlone
    COMMAND ${CMAKE_COMMAND} -D BUILD=${PROJECT_BINARY_DIR} -D GENERATOR=${CMAKE_GENERATOR}
            -D COMPILER=${CMAKE_CXX_COMPILER} -D HAS_COMMAND=${MOONQUAKE_BUILD_HARNESS}
            -D HAS_C=${MOONQUAKE_BUILD_C} -D HAS_PROMETHEUS=${MOONQUAKE_BUILD_PROMETHEUS}
            -P ${PROJECT_SOURCE_DIR}/cmake/package_test/run.cmake)
endif()
