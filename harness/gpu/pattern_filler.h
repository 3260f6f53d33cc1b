// Fills and checks patterns in the memory of device 0. A failure throws std::runtime_error.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "harness/workload/data_pattern.h"

namespace moonquake::gpu {

/// As Pattern's methods, with `memory` the device's address of offset 0. It is aligned to a word.
class Painter {
 public:
  virtual ~Painter() = default;
  virtual void fill(const harness::Pattern& pattern, harness::Stamp stamp, std::uint64_t memory,
                    std::size_t begin, std::size_t end) = 0;
  virtual std::size_t mismatch(const harness::Pattern& pattern, harness::Stamp stamp,
                               std::uint64_t memory, std::size_t begin, std::size_t end) = 0;
};

/// Makes one copy at a time, and waits for it.
class Copier {
 public:
  explicit Copier(Cuda& cuda);
  void copy(const CudaCopy& what);
  void read(void* to, std::uint64_t from, std::size_t length) {
    copy({reinterpret_cast<std::uint64_t>(to), from, length});
  }
  void write(std::uint64_t to, const void* from, std::size_t length) {
    copy({to, reinterpret_cast<std::uint64_t>(from), length});
  }

 private:
  std::unique_ptr<CudaStream> stream_;
};

void insist(const Status& status);

/// With kernels, on NVIDIA's driver. Both arguments must outlive it.
std::unique_ptr<Painter> makeKernelPainter(Cuda& cuda, Copier& copier);
/// By way of the host, for the stand-in, which runs no kernels.
std::unique_ptr<Painter> makeCopyingPainter(Copier& copier);

}  // namespace moonquake::gpu
