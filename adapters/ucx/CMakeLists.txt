add_library(ucx_adapter SHARED
  classic_api.cpp description_exchange.cpp engine.cpp segment.cpp transfer.cpp worker.cpp)
target_include_directories(ucx_adapter PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ucx_adapter PRIVATE PkgConfig::ucx nlohmann_json::nlohmann_json)
target_link_options(ucx_adapter PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ucx_adapter PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/moonquake
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS ucx_adapter DESTINATION ${CMAKE_INSTALL_LIBDIR}/moonquake)

if(TARGET bench_probe)
  add_dependencies(bench_probe ucx_adapter)  # It loads the adapter at run time.
endif()

if(MOONQUAKE_BUILD_TESTS)
  add_executable(ucx_adapter_tests classic_api_test.cpp)
  target_link_libraries(ucx_adapter_tests PRIVATE ucx_adapter GTest::gtest_main)
  set_target_properties(ucx_adapter_tests PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
