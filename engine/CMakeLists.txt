find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)

moonquake_library(moonquake_engine
  DIRS api api/config core control
       transports/common transports/rdma transports/stream transports/tcp transports/staging
       transports/intranode/target transports/intranode/initiator transports/intranode/shm
       transports/intranode/cuda_ipc
       platform/os platform/gpu platform/topology
       util util/text util/yaml
  PUBLIC Threads::Threads PkgConfig::ibverbs
  PRIVATE fmt::fmt spdlog::spdlog yaml-cpp PkgConfig::netlink PkgConfig::hwloc PkgConfig::sodium
          ${CMAKE_DL_LIBS})
target_include_directories(moonquake_engine PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# Each optional feature is either its sources and libraries, or a stub.
set(store control/store)
target_sources(moonquake_engine PRIVATE ${store}/metadata_store.cpp)
if(MOONQUAKE_HAS_REDIS OR MOONQUAKE_HAS_ETCD_HTTP)
  target_sources(moonquake_engine PRIVATE ${store}/name_record.cpp ${store}/server_url.cpp)
  target_link_libraries(moonquake_engine PRIVATE
    PkgConfig::curl $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
else()
  target_sources(moonquake_engine PRIVATE ${store}/disabled/no_name_record.cpp)
endif()
if(MOONQUAKE_HAS_REDIS)
  target_sources(moonquake_engine PRIVATE ${store}/redis_store.cpp)
  target_link_libraries(moonquake_engine PRIVATE PkgConfig::hiredis)
else()
  target_sources(moonquake_engine PRIVATE ${store}/disabled/no_redis.cpp)
endif()
if(MOONQUAKE_HAS_ETCD_HTTP)
  target_sources(moonquake_engine PRIVATE
    ${store}/etcd_store.cpp ${store}/http_client.cpp ${store}/http_store.cpp)
else()
  target_sources(moonquake_engine PRIVATE ${store}/disabled/no_etcd_http.cpp)
endif()
if(MOONQUAKE_HAS_FILE_SEGMENTS)
  moonquake_glob(file_sources "*.cpp" transports/file)
  list(FILTER file_sources EXCLUDE REGEX "_test\\.cpp$")
  target_sources(moonquake_engine PRIVATE ${file_sources})
  target_link_libraries(moonquake_engine PRIVATE PkgConfig::uring)
else()
  target_sources(moonquake_engine PRIVATE
    transports/file/open_file.cpp transports/file/disabled/no_file_transport.cpp)
endif()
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
