#include "harness/bench/bench_node.h"

#include <fmt/core.h>
#include <moonquake/soft_fabric.h>

#include "harness/bench/case_errors.h"

namespace moonquake::bench {

Node::Node(Recipe recipe, std::uint16_t host)
    : cuda_(recipe.options.cuda ? recipe.options.cuda : Cuda::system()) {
  if (!recipe.soft_fabric.empty()) {
    fabric_ = SoftFabric::join(Env::system(), recipe.soft_fabric, {.gids = {softGid(host, 0)}});
    recipe.options.verbs = fabric_->device();
  }
  recipe.options.cuda = cuda_;
  recipe.config.set("merge_requests", false);
  // The baseline for files, fio, also leaves its writes in the page cache.
  if (!recipe.config.values().contains("transports/io_uring/sync")) {
    recipe.config.set("transports/io_uring/sync", false);
  }
  engine_ = std::make_unique<TransferEngine>(std::make_shared<Config>(recipe.config),
                                             std::move(recipe.options));
  insist<std::runtime_error>(engine_->startStatus(), "the engine did not start");
}

Memory::Memory(Node& node, std::uint64_t bytes, bool on_gpu)
    : engine_(node.engine()), bytes_(bytes) {
  if (on_gpu) insist<Skip>(node.cuda().makeStream(0, stream_), "no GPU");
  insist<Skip>(engine_.allocateLocalMemory(&base_, bytes, on_gpu ? "cuda:0" : "*"), "no memory");
  const Status status = engine_.registerLocalMemory(base_, bytes);
  if (!status.ok()) engine_.freeLocalMemory(base_);
  insist(status, "registering");
}

Memory::~Memory() {
  engine_.unregisterLocalMemory(base_);
  engine_.freeLocalMemory(base_);
}

void Memory::put(std::uint64_t offset, std::span<const std::byte> bytes) {
  if (!stream_) return HostSurface(base_).put(offset, bytes);
  copyOnGpu({address() + offset, reinterpret_cast<std::uint64_t>(bytes.data()), bytes.size()});
}

void Memory::get(std::uint64_t offset, std::span<std::byte> bytes) {
  if (!stream_) return HostSurface(base_).get(offset, bytes);
  copyOnGpu({reinterpret_cast<std::uint64_t>(bytes.data()), address() + offset, bytes.size()});
}

void Memory::copyOnGpu(const CudaCopy& copy) {
  insist(stream_->copy({&copy, 1}), "copying on the GPU");
  insist(stream_->synchronize(), "copying on the GPU");
}

TransportType Tracker::carrier() const {
  TransportType found = UNSPEC;
  for (const auto& [type, now] : read_().transports) {
    const EngineMetrics::PerTransport& then = before_.transports.at(type);
    if (now.failovers != then.failovers) {
      throw Broken(fmt::format("requests failed over from {}", toString(type)));
    }
    if (now.reads.tasks + now.writes.tasks == then.reads.tasks + then.writes.tasks) continue;
    if (found != UNSPEC) {
      throw Broken(fmt::format("requests went by both {} and {}", toString(found), toString(type)));
    }
    found = type;
  }
  return found;
}

}  // namespace moonquake::bench
