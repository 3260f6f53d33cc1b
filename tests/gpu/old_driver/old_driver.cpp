// A fake libcuda.so.1 that lacks functions which the engine needs. It reports every address as the
// start of a page on a GPU.
#include <cuda.h>

#include <cstddef>

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  for (unsigned i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned*>(values[i]) = CU_MEMORYTYPE_DEVICE;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
      *static_cast<CUdeviceptr*>(values[i]) = address;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      *static_cast<std::size_t*>(values[i]) = 4096;
    }
  }
  return CUDA_SUCCESS;
}
