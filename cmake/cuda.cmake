# Sets MOONQUAKE_HAS_CUDA. Only the toolkit's headers and compiler are used: the driver is loaded at
# run time, so nothing of CUDA is linked.
set(MOONQUAKE_HAS_CUDA OFF)
if(MOONQUAKE_CUDA)
  set(homes ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
  # The last two paths are where ci/cuda puts a toolkit.
  find_program(MOONQUAKE_NVCC nvcc HINTS ${homes} PATH_SUFFIXES bin
    PATHS /usr/local/cuda $ENV{XDG_CACHE_HOME}/moonquake/cuda $ENV{HOME}/.cache/moonquake/cuda)
endif()
if(MOONQUAKE_CUDA AND MOONQUAKE_NVCC)
  file(REAL_PATH ${MOONQUAKE_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH bin)
  find_path(MOONQUAKE_CUDA_INCLUDE_DIR cuda.h HINTS ${bin}/..
    PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  if(MOONQUAKE_CUDA_INCLUDE_DIR)
    file(STRINGS ${MOONQUAKE_CUDA_INCLUDE_DIR}/cuda.h version REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${version}")
    if(version GREATER_EQUAL 12000)
      set(MOONQUAKE_HAS_CUDA ON)
    endif()
  endif()
endif()

if(MOONQUAKE_HAS_CUDA)
  message(STATUS "GPU support: with ${MOONQUAKE_NVCC}")
else()
  message(STATUS "GPU support: none; it needs MOONQUAKE_CUDA, and nvcc and cuda.h of CUDA 12 or later")
endif()
