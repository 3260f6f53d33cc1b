// One end's engine, and memory that is registered with it.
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

/// What an engine is made from.
struct Recipe {
  Config config{};
  EngineOptions options{};
  std::string soft_fabric{};  ///< If set, the software RDMA device joins the fabric of this name.
};

class Node {
 public:
  /// `host` differs between the nodes of a fabric. Throws std::runtime_error if it does not start.
  explicit Node(Recipe recipe, std::uint16_t host = 0);

  TransferEngine& engine() { return *engine_; }
  Cuda& cuda() { return *cuda_; }

 private:
  std::shared_ptr<SoftFabric> fabric_;
  std::shared_ptr<Cuda> cuda_;
  std::unique_ptr<TransferEngine> engine_;
};

/// From `allocateLocalMemory`.
class Memory final : public Surface {
 public:
  /// Throws Skip if there is no GPU, or not so much memory.
  Memory(Node& node, std::uint64_t bytes, bool on_gpu);
  ~Memory() override;

  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  std::byte* base() const { return static_cast<std::byte*>(base_); }
  std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(base_); }
  std::uint64_t bytes() const { return bytes_; }

  void put(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void get(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  void copyOnGpu(const CudaCopy& copy);

  TransferEngine& engine_;
  const std::uint64_t bytes_;
  void* base_ = nullptr;
  std::unique_ptr<CudaStream> stream_;  ///< Null on the host.
};

/// Tells which transport has carried an engine's tasks since this was made.
class Tracker {
 public:
  explicit Tracker(const TransferEngine& engine)
      : read_(engine.metricsReader()), before_(read_()) {}

  /// Throws Broken unless one carried them all, with no failover.
  TransportType carrier() const;

 private:
  MetricsReader read_;
  EngineMetrics before_;
};

}  // namespace moonquake::bench
