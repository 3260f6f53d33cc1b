find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# The simulator: virtual time, TCP streams and the RDMA network. It knows nothing of scenarios.
moonquake_library(moonquake_sim DIRS sim PUBLIC moonquake::faultproxy fmt::fmt PkgConfig::xxhash)
moonquake_tests(sim_tests DIRS sim LINK moonquake_sim THREADS)

# A network namespace for each node, with the kernel's own link faults.
pkg_check_modules(nl_route REQUIRED IMPORTED_TARGET libnl-route-3.0)
moonquake_library(moonquake_netns DIRS netns
  PUBLIC moonquake::faultproxy
  PRIVATE moonquake_lockstep fmt::fmt PkgConfig::nl_route)
moonquake_tests(netns_tests DIRS netns LINK moonquake_netns fmt::fmt)
if(MOONQUAKE_BUILD_C)
  moonquake_tests(netns_by_name_tests DIRS netns/by_name LINK moonquake_netns moonquake::transfer_engine)
endif()

# Scenario files, and the code that runs one scenario.
moonquake_library(moonquake_harness
  DIRS scenario actions workload checkers run
  PUBLIC moonquake_sim moonquake_reports
  PRIVATE PkgConfig::hiredis nlohmann_json::nlohmann_json)
# The shipped profiles are compiled in, so that their names work wherever the command is.
file(GLOB profile_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/profiles/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files})
set(shipped_profiles "")
foreach(file IN LISTS profile_files)
  get_filename_component(name ${file} NAME_WLE)
  file(READ ${file} text)
  string(APPEND shipped_profiles "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
configure_file(scenario/shipped_profiles.cpp.in shipped_profiles.cpp @ONLY)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_sources(moonquake_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped_profiles.cpp)
target_compile_definitions(moonquake_harness PRIVATE MOONQUAKE_BIN_TO_LIB="${bin_to_lib}")
# Runs spend most of their time in this file's two loops, so it is optimised in every build.
set_source_files_properties(workload/data_pattern.cpp PROPERTIES COMPILE_OPTIONS -O3)
moonquake_tests(scenario_tests DIRS scenario LINK moonquake_harness)
moonquake_tests(run_tests DIRS actions workload checkers run LINK moonquake_harness)
if(TARGET run_tests)
  target_compile_definitions(scenario_tests PRIVATE MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}")
  target_compile_definitions(run_tests PRIVATE MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}")
endif()

# Child processes, and how they end.
moonquake_library(moonquake_process DIRS process PUBLIC moonquake::engine PRIVATE fmt::fmt)

add_subdirectory(lockstep)
add_subdirectory(gpu)

# Live runs, which have a process for each node.
moonquake_library(moonquake_live
  DIRS live live/protocol live/node live/node/callers live/library
  PUBLIC moonquake_harness moonquake_rpc moonquake_process moonquake_netns moonquake_gpu
         moonquake_lockstep)
# This gives a node's stack traces function names without a sanitizer.
target_link_options(moonquake_live INTERFACE -rdynamic)
# The shim's objects must be named, since they do not propagate through a static library.
target_link_libraries(moonquake_live PUBLIC moonquake_ibverbs_shim $<TARGET_OBJECTS:moonquake_ibverbs_shim>)
# A node's library binds to libstdc++'s own std::cerr and the like, so a program must not copy them.
target_compile_options(moonquake_live INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fPIC>)
moonquake_tests(live_tests DIRS live LINK moonquake_live THREADS)
if(TARGET live_tests)
  target_compile_definitions(live_tests PRIVATE MOONQUAKE_ROOT="${PROJECT_SOURCE_DIR}"
                                                MOONQUAKE_SANITIZER="${MOONQUAKE_SANITIZER}")
endif()

if(MOONQUAKE_BUILD_TESTS AND MOONQUAKE_BUILD_C)
  add_subdirectory(live/library/tests)
endif()

add_subdirectory(bench)

# `moonquake exec`, which runs third-party programs on the libibverbs shim.
add_subdirectory(exec)

# Campaigns: many runs, each in a child process.
moonquake_library(moonquake_campaign DIRS campaign PUBLIC moonquake_harness moonquake_process moonquake_merge)
moonquake_tests(campaign_tests DIRS campaign LINK moonquake_campaign)

# The file of known failures, which needs both the engine's YAML reader and the reports.
find_package(yaml-cpp REQUIRED)
moonquake_library(moonquake_known DIRS known_failures
  PUBLIC moonquake_history PRIVATE moonquake::engine moonquake_triage fmt::fmt yaml-cpp)
moonquake_tests(known_tests DIRS known_failures LINK moonquake_known)

add_subdirectory(cli)

# Scenarios that are generated from seeds, sweeps, and shrinking.
moonquake_library(moonquake_explore DIRS explore
  PUBLIC moonquake_campaign moonquake_live
  PRIVATE moonquake_triage yaml-cpp)
moonquake_tests(explore_tests DIRS explore LINK moonquake_explore)

if(MOONQUAKE_BUILD_TESTS)
  add_subdirectory(fuzz)
endif()
