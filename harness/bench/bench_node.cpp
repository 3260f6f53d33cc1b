#include "harness/bench/bench_node.h"

#include <fmt/core.h>
#include <moonquake/soft_fabric.h>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {

BenchNode::BenchNode(EngineSpec spec, std::uint16_t host)
    : cuda_(spec.options.cuda ? spec.options.cuda : Cuda::system()) {
  if (!spec.soft_fabric.empty()) {
    fabric_ = SoftFabric::join(Env::system(), spec.soft_fabric, {.gids = {softGid(host, 0)}});
    spec.options.verbs = fabric_->device();
  }
  spec.options.cuda = cuda_;
  spec.config.set("merge_requests", false);
  // Writes are not synced by default, since fio, the baseline for files, also leaves them in the
  // page cache.
  if (!spec.config.values().contains("transports/io_uring/sync")) {
    spec.config.set("transports/io_uring/sync", false);
  }
  engine_ = std::make_unique<TransferEngine>(std::make_shared<Config>(spec.config),
                                             std::move(spec.options));
  throwIfError<std::runtime_error>(engine_->startStatus(), "the engine did not start");
}

RegisteredMemory::RegisteredMemory(BenchNode& node, std::uint64_t bytes, bool on_gpu)
    : engine_(node.engine()), bytes_(bytes) {
  if (on_gpu) throwIfError<CaseSkipped>(node.cuda().makeStream(0, stream_), "no GPU");
  throwIfError<CaseSkipped>(engine_.allocateLocalMemory(&base_, bytes, on_gpu ? "cuda:0" : "*"),
                            "no memory");
  const Status status = engine_.registerLocalMemory(base_, bytes);
  if (!status.ok()) engine_.freeLocalMemory(base_);
  throwIfError(status, "registering");
}

RegisteredMemory::~RegisteredMemory() {
  engine_.unregisterLocalMemory(base_);
  engine_.freeLocalMemory(base_);
}

void RegisteredMemory::writeAt(std::uint64_t offset, std::span<const std::byte> bytes) {
  if (!stream_) return HostBufferAccessor(base_).writeAt(offset, bytes);
  copyOnGpu({address() + offset, reinterpret_cast<std::uint64_t>(bytes.data()), bytes.size()});
}

void RegisteredMemory::readAt(std::uint64_t offset, std::span<std::byte> bytes) {
  if (!stream_) return HostBufferAccessor(base_).readAt(offset, bytes);
  copyOnGpu({reinterpret_cast<std::uint64_t>(bytes.data()), address() + offset, bytes.size()});
}

void RegisteredMemory::copyOnGpu(const CudaCopy& copy) {
  throwIfError(stream_->copy({&copy, 1}), "copying on the GPU");
  throwIfError(stream_->synchronize(), "copying on the GPU");
}

TransportType UsedTransportDetector::usedTransport() const {
  TransportType found = UNSPEC;
  for (const auto& [type, now] : read_metrics_().transports) {
    const EngineMetrics::PerTransport& then = before_.transports.at(type);
    if (now.failovers != then.failovers) {
      throw CaseFailed(fmt::format("requests failed over from {}", toString(type)));
    }
    if (now.reads.tasks + now.writes.tasks == then.reads.tasks + then.writes.tasks) continue;
    if (found != UNSPEC) {
      throw CaseFailed(
          fmt::format("requests went by both {} and {}", toString(found), toString(type)));
    }
    found = type;
  }
  return found;
}

}  // namespace moonquake::bench
