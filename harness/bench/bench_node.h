// The engine at one end of a benchmark, and memory that is registered with it.
#pragma once

#include <moonquake/engine.h>
#include <moonquake/internal/cuda.h>

#include <memory>
#include <string>

#include "harness/bench/buffer_layout.h"

namespace moonquake {
class SoftFabric;
}

namespace moonquake::bench {

/// Everything that is needed to start a BenchNode's engine.
struct EngineSpec {
  Config config{};
  EngineOptions options{};
  /// If this is set, the node uses the software RDMA device, on the fabric of this name.
  std::string soft_fabric{};
};

/// One engine, with the software RDMA device and the CUDA implementation that it runs on.
class BenchNode {
 public:
  /// `host` must differ between the nodes of a fabric. Throws std::runtime_error if the engine does
  /// not start.
  explicit BenchNode(EngineSpec spec, std::uint16_t host = 0);

  TransferEngine& engine() { return *engine_; }
  Cuda& cuda() { return *cuda_; }

 private:
  std::shared_ptr<SoftFabric> fabric_;
  std::shared_ptr<Cuda> cuda_;
  std::unique_ptr<TransferEngine> engine_;
};

/// Host or GPU memory from `allocateLocalMemory`, which is registered for this object's lifetime.
class RegisteredMemory final : public BufferAccessor {
 public:
  /// Throws CaseSkipped if there is no GPU, or not enough memory.
  RegisteredMemory(BenchNode& node, std::uint64_t bytes, bool on_gpu);
  ~RegisteredMemory() override;

  RegisteredMemory(const RegisteredMemory&) = delete;
  RegisteredMemory& operator=(const RegisteredMemory&) = delete;

  std::byte* base() const { return static_cast<std::byte*>(base_); }
  std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(base_); }
  std::uint64_t bytes() const { return bytes_; }

  void writeAt(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void readAt(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  void copyOnGpu(const CudaCopy& copy);

  TransferEngine& engine_;
  const std::uint64_t bytes_;
  void* base_ = nullptr;
  std::unique_ptr<CudaStream> stream_;  ///< Null for host memory.
};

/// Finds out which transport has carried an engine's tasks since this object was constructed.
class UsedTransportDetector {
 public:
  explicit UsedTransportDetector(const TransferEngine& engine)
      : read_metrics_(engine.metricsReader()), before_(read_metrics_()) {}

  /// Throws CaseFailed unless one transport carried all of them, with no failover.
  TransportType usedTransport() const;

 private:
  MetricsReader read_metrics_;
  EngineMetrics before_;
};

}  // namespace moonquake::bench
