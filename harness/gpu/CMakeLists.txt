# The workload's patterns, in a GPU's memory.
if(MOONQUAKE_HAS_CUDA)
  moonquake_library(moonquake_gpu DIRS . kernels PUBLIC moonquake_harness)
  # Machine code for A100 and H100 runs on any driver of the toolkit's major version. Other GPUs
  # compile the PTX, for which the driver must be as new as the toolkit.
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/pattern.fatbin)
  add_custom_command(OUTPUT ${fatbin}
    COMMAND ${MOONQUAKE_NVCC} -fatbin -std=c++17 -Werror all-warnings -I ${PROJECT_SOURCE_DIR}
            -arch compute_75 -code compute_75,sm_80,sm_90
            -o ${fatbin} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/pattern.cu
    DEPENDS kernels/pattern.cu words.h
    VERBATIM)
  set_source_files_properties(kernels/kernel_painter.cpp PROPERTIES
    OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS MOONQUAKE_FATBIN="${fatbin}")
  target_include_directories(moonquake_gpu SYSTEM PRIVATE ${MOONQUAKE_CUDA_INCLUDE_DIR})
else()
  moonquake_library(moonquake_gpu DIRS . no_kernels PUBLIC moonquake_harness)
endif()
moonquake_tests(painter_tests DIRS . LINK moonquake_gpu)
