# Tests of whole engines that need the fault proxy. Other tests lie beside the code that they test.

find_package(fmt REQUIRED)

moonquake_tests(engine_gpu_tests DIRS gpu LINK moonquake::faultproxy fmt::fmt THREADS)
if(TARGET engine_gpu_tests AND MOONQUAKE_HAS_CUDA)
  add_library(old_driver SHARED gpu/old_driver/old_driver.cpp)
  set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/old_driver)
  target_include_directories(old_driver SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
  add_dependencies(engine_gpu_tests old_driver)
  target_compile_definitions(engine_gpu_tests PRIVATE MOONQUAKE_OLD_DRIVER="$<TARGET_FILE:old_driver>")
endif()
moonquake_tests(engine_core_tests DIRS core LINK moonquake::faultproxy fmt::fmt THREADS)
moonquake_tests(engine_transport_tests DIRS contract transports
  LINK moonquake::faultproxy fmt::fmt THREADS)
