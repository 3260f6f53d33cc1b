find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET GLOBAL libibverbs)
pkg_check_modules(netlink REQUIRED IMPORTED_TARGET GLOBAL libnl-3.0)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET GLOBAL liburing)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET GLOBAL hwloc)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET GLOBAL libsodium)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.87)
find_package(nlohmann_json REQUIRED)

moonquake_library(moonquake_engine
  DIRS api api/config core control control/store
       transports/common transports/rdma transports/tcp transports/staging transports/file
       transports/intranode/target transports/intranode/initiator transports/intranode/shm
       transports/intranode/cuda_ipc
       platform/os platform/gpu platform/topology
       util util/text util/yaml
  PUBLIC Threads::Threads PkgConfig::ibverbs
  PRIVATE fmt::fmt spdlog::spdlog yaml-cpp PkgConfig::netlink PkgConfig::uring
          PkgConfig::sodium PkgConfig::hiredis PkgConfig::curl
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(moonquake_engine PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(moonquake_engine PRIVATE PkgConfig::hwloc ${CMAKE_DL_LIBS})
if(MOONQUAKE_HAS_CUDA)
  moonquake_glob(cuda_sources "*.cpp" platform/gpu/driver)
  list(FILTER cuda_sources EXCLUDE REGEX "_test\\.cpp$")
  target_include_directories(moonquake_engine SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
else()
  set(cuda_sources platform/gpu/no_driver/no_cuda.cpp)
endif()
target_sources(moonquake_engine PRIVATE ${cuda_sources})
add_library(moonquake::engine ALIAS moonquake_engine)

moonquake_tests(engine_unit_tests
  DIRS api/config core control transports/common transports/rdma util util/text
  LINK moonquake::engine fmt::fmt THREADS)
if(TARGET engine_unit_tests)
  target_compile_definitions(engine_unit_tests PRIVATE MOONQUAKE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
moonquake_tests(engine_store_tests DIRS control/store LINK moonquake::engine fmt::fmt THREADS)
if(TARGET engine_store_tests)
  find_library(CIVETWEB_LIBRARY civetweb REQUIRED)
  add_executable(http_store control/store/http_server/main.cpp)
  set_target_properties(http_store PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(http_store PRIVATE ${CIVETWEB_LIBRARY})
  add_dependencies(engine_store_tests http_store)
  target_compile_definitions(engine_store_tests PRIVATE MOONQUAKE_HTTP_STORE="$<TARGET_FILE:http_store>")
endif()
moonquake_tests(engine_system_tests DIRS platform/os LINK moonquake::engine fmt::fmt THREADS)
