# `moonquake bench`: cases, their target and their baselines.
if(MOONQUAKE_HAS_CUDA)
  set(gpu_baseline cuda)
else()
  set(gpu_baseline no_cuda)
endif()
moonquake_library(moonquake_bench DIRS . ${gpu_baseline}
  PUBLIC moonquake::faultproxy moonquake_process fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
if(MOONQUAKE_HAS_CUDA)
  target_include_directories(moonquake_bench SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
endif()
moonquake_tests(bench_tests DIRS . LINK moonquake_bench)

# Only developers run the programs below. An instrumented build omits them, since its timings would
# mean nothing.
if(NOT MOONQUAKE_BUILD_TESTS OR MOONQUAKE_SANITIZER OR MOONQUAKE_COVERAGE)
  return()
endif()

moonquake_library(moonquake_null_device DIRS null_device PUBLIC moonquake_bench)

function(moonquake_bench_program name folder)
  moonquake_glob(sources "*.cpp" ${folder})
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE moonquake_null_device ${ARGN})
endfunction()

# It gives the null device to a program that preloads it, and so to another engine's library.
add_library(null_verbs MODULE null_verbs/null_verbs.cpp)
target_link_libraries(null_verbs PRIVATE moonquake_ibverbs_shim moonquake_null_device)
target_link_options(null_verbs PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/faultproxy/soft_rdma/preload/hidden.map
  LINKER:--exclude-libs,ALL)
set_target_properties(null_verbs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(MOONQUAKE_BUILD_PYTHON)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.Embed)
  find_package(pybind11 2.10)
endif()
if(TARGET Python::Python)
  moonquake_library(moonquake_python_caller DIRS callers/python
    PRIVATE moonquake_bench pybind11::headers Python::Python)
  target_compile_definitions(moonquake_python_caller PRIVATE
    MOONQUAKE_PYTHON_PATH="${PROJECT_BINARY_DIR}/python")
  # pybind11's types are hidden, and so must be a class that holds them.
  set_target_properties(moonquake_python_caller PROPERTIES CXX_VISIBILITY_PRESET hidden)
else()
  moonquake_library(moonquake_python_caller DIRS callers/no_python PRIVATE moonquake_bench)
endif()
moonquake_library(moonquake_callers DIRS callers
  PUBLIC moonquake_bench PRIVATE moonquake_python_caller ${CMAKE_DL_LIBS})

moonquake_bench_program(bench_probe probe moonquake_callers)
# It loads these at run time.
foreach(library IN ITEMS null_verbs transfer_engine moonquake_python)
  if(TARGET ${library})
    add_dependencies(bench_probe ${library})
  endif()
endforeach()
find_path(MOONQUAKE_VALGRIND_INCLUDE_DIR valgrind/callgrind.h)
if(MOONQUAKE_VALGRIND_INCLUDE_DIR)
  target_compile_definitions(bench_probe PRIVATE MOONQUAKE_HAS_CALLGRIND)
  target_include_directories(bench_probe SYSTEM PRIVATE ${MOONQUAKE_VALGRIND_INCLUDE_DIR})
endif()

find_package(benchmark QUIET)
if(benchmark_FOUND)
  moonquake_bench_program(micro_benchmarks micro benchmark::benchmark_main)
  add_test(NAME MicroBenchmarks.EachRuns COMMAND micro_benchmarks --benchmark_min_time=0)
  set_tests_properties(MicroBenchmarks.EachRuns PROPERTIES TIMEOUT 300)
else()
  add_test(NAME MicroBenchmarks.EachRuns
           COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED: Google Benchmark is not installed")
  set_tests_properties(MicroBenchmarks.EachRuns PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endif()
