#include "faultproxy/soft_rdma/device/soft_rdma_host.h"

#include <fmt/core.h>

#include <bit>
#include <stdexcept>
#include <utility>

namespace moonquake {

std::shared_ptr<SoftRdma> SoftRdma::create(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire,
                                           SoftRdmaOptions options) {
  if (!env || !wire) throw std::invalid_argument("a software RDMA device needs an Env and a wire");
  if (!std::has_single_bit(options.mtu) || options.mtu < 256 || options.mtu > 4096) {
    throw std::invalid_argument(
        fmt::format("mtu is {}; use 256, 512, 1024, 2048 or 4096", options.mtu));
  }
  if (options.max_cqe < 1) throw std::invalid_argument("max_cqe must be at least 1");
  if (options.max_mr_size < 1) throw std::invalid_argument("max_mr_size must be at least 1");
  return std::make_shared<soft::Host>(std::move(env), std::move(wire), std::move(options));
}

namespace soft {

Host::Host(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire, SoftRdmaOptions options)
    : chassis_(std::move(env), std::move(wire), std::move(options)) {
  for (std::size_t index = 0; index < chassis_.options().gids.size(); ++index) {
    nics_.push_back(std::make_unique<Nic>(chassis_, index));
  }
  chassis_.executor().start();
}

Host::~Host() {
  {
    const Chassis::Guard guard(chassis_);
    for (const auto& nic : nics_) nic->scheduler().halt();
  }
  chassis_.executor().stop();
}

void Host::receive(const SoftPacket& packet) {
  const Chassis::Guard guard(chassis_);
  for (const auto& nic : nics_) {
    if (nic->port().gid() == packet.destination) return nic->receive(packet);
  }
}

VerbsCounts Host::counts() {
  const Chassis::Guard guard(chassis_);
  return {contexts_.size(), pds_.size(), mrs_.size(), cqs_.size(), qps_.size()};
}

void Host::memoryFreed(const void* addr, std::size_t length) {
  const Chassis::Guard guard(chassis_);
  const Range freed{reinterpret_cast<std::uintptr_t>(addr), length};
  const auto lies_in_it = [&](const ibv_sge& sge) {
    return freed.overlaps({sge.addr, sge.length});
  };
  for (const auto& nic : nics_) {
    nic->qps().forEach([&](const QueuePair& qp) {
      if (!qp.hasWork(lies_in_it)) return;
      chassis_.misuse(fmt::format("{}: memory was freed under unfinished work of QP {}",
                                  nic->name(), qp.number()));
    });
    nic->regions().forEach([&](MemoryRegion& region) {
      if (region.disabled() || !region.range().overlaps(freed)) return;
      region.disable();
      chassis_.misuse(fmt::format("{}: memory was freed while registered (lkey {:#x}, {} bytes)",
                                  nic->name(), region.lkey(), region.range().length));
    });
  }
}

void Host::setPortUp(std::size_t nic, bool up, bool silent) {
  const Chassis::Guard guard(chassis_);
  nics_.at(nic)->setPortUp(up, silent);
}

void Host::changeGid(std::size_t nic, const SoftGid& gid) {
  const Chassis::Guard guard(chassis_);
  nics_.at(nic)->changeGid(gid);
}

std::size_t Host::overrunCqs(std::size_t nic) {
  const Chassis::Guard guard(chassis_);
  return nics_.at(nic)->overrunCqs();
}

void Host::setFailed(std::size_t nic, bool failed) {
  const Chassis::Guard guard(chassis_);
  nics_.at(nic)->setFailed(failed);
}

}  // namespace soft
}  // namespace moonquake
