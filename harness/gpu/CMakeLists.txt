# Fills and checks the workload's data patterns in a GPU's memory.
if(MOONQUAKE_HAS_CUDA)
  moonquake_library(moonquake_gpu DIRS . kernels PUBLIC moonquake_harness)
  # Machine code for A100 and H100 runs on any driver of the toolkit's major version. Other GPUs
  # compile the PTX, for which the driver must be as new as the toolkit.
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/pattern.fatbin)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${MOONQUAKE_NVCC} -fatbin -std=c++17 -Werror all-warnings -I ${PROJECT_SOURCE_DIR}
            -arch compute_75 -code compute_75,sm_80,sm_90
            -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/pattern.cu
    DEPENDS kernels/pattern.cu pattern_range.h
    VERBATIM)
  set_source_files_properties(kernels/kernel_filler.cpp PROPERTIES
    OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS MOONQUAKE_FATBIN="${fatbin}")
  target_include_directories(moonquake_gpu SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
else()
  moonquake_library(moonquake_gpu DIRS . no_kernels PUBLIC moonquake_harness)
endif()
moonquake_tests(pattern_filler_tests DIRS . LINK moonquake_gpu)

if(MOONQUAKE_BUILD_TESTS AND MOONQUAKE_HAS_CUDA)
  # This also compiles the stubs that a build without the toolkit uses.
  add_library(without_cuda OBJECT no_kernels/kernel_filler_stub.cpp ../../engine/platform/gpu/no_driver/no_cuda.cpp)
  target_include_directories(without_cuda PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(without_cuda PRIVATE moonquake::engine)
endif()

# This tests ci/gpu on a fake driver. A sanitizer would see two copies of the code that the fake
# shares with the program.
if(MOONQUAKE_BUILD_TESTS AND MOONQUAKE_HAS_CUDA AND NOT MOONQUAKE_SANITIZER AND NOT MOONQUAKE_COVERAGE)
  add_library(fake_driver SHARED fake_driver/fake_driver.cpp)
  set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_driver)
  target_include_directories(fake_driver PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(fake_driver SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
  target_link_libraries(fake_driver PRIVATE moonquake::faultproxy)
  target_link_options(fake_driver PRIVATE LINKER:--exclude-libs,ALL)
  add_test(NAME Gpu.ItsCommandPassesOnAFakeDriver
    COMMAND ${PROJECT_SOURCE_DIR}/ci/gpu --build ${PROJECT_BINARY_DIR} --out ${CMAKE_CURRENT_BINARY_DIR}/out)
  set_tests_properties(Gpu.ItsCommandPassesOnAFakeDriver PROPERTIES TIMEOUT 300
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:fake_driver>)
endif()
