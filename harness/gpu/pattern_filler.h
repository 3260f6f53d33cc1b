// Fills and checks data patterns in the memory of GPU 0. A failure throws std::runtime_error.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "harness/workload/data_pattern.h"

namespace moonquake::gpu {

/// The methods are those of DataPattern, for GPU memory. `memory` is the device address of offset
/// 0, and must be aligned to a word.
class PatternFiller {
 public:
  virtual ~PatternFiller() = default;
  virtual void fill(const harness::DataPattern& pattern, harness::PatternTag tag,
                    std::uint64_t memory, std::size_t begin, std::size_t end) = 0;
  virtual std::size_t mismatch(const harness::DataPattern& pattern, harness::PatternTag tag,
                               std::uint64_t memory, std::size_t begin, std::size_t end) = 0;
};

/// Makes one CUDA copy at a time, and waits for it to finish.
class BlockingCopier {
 public:
  explicit BlockingCopier(Cuda& cuda);
  void copy(const CudaCopy& transfer);
  void read(void* to, std::uint64_t from, std::size_t length) {
    copy({reinterpret_cast<std::uint64_t>(to), from, length});
  }
  void write(std::uint64_t to, const void* from, std::size_t length) {
    copy({to, reinterpret_cast<std::uint64_t>(from), length});
  }

 private:
  std::unique_ptr<CudaStream> stream_;
};

void throwIfError(const Status& status);

/// Returns a filler that runs kernels on NVIDIA's driver. Both arguments must outlive it.
std::unique_ptr<PatternFiller> makeKernelFiller(Cuda& cuda, BlockingCopier& copier);
/// Returns a filler that copies through host memory. It is for SoftCuda, which runs no kernels.
std::unique_ptr<PatternFiller> makeCopyingFiller(BlockingCopier& copier);

}  // namespace moonquake::gpu
