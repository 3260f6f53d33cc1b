#include "harness/sim/sim_host.h"

#include <fmt/core.h>

#include <utility>

#include "harness/sim/rdma_network.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

Host::Host(Room& room, HostId id, std::string name, HostOptions options)
    : room_(room), id_(id), name_(std::move(name)) {
  if (options.nics == 0) return;
  Random random = room.random(fmt::format("sim/device/{}", name_));
  options.device.seed = random.next();
  options.device.gids.clear();
  for (int nic = 0; nic < options.nics; ++nic) {
    options.device.gids.push_back(softGid(id, nic));
    room.wire()->attach(*this, nic, options.device.gids.back());
  }
  // Hardware waits for no scheduler, and no signal reaches it.
  auto hardware = std::make_shared<Process>(*this, random, Duration(0));
  device_ = SoftRdma::create(std::move(hardware), room.wire(), std::move(options.device));
}

std::shared_ptr<Process> Host::startProcess() {
  room_.trace().add(name_, "start", {++processes_});
  return std::make_shared<Process>(
      *this, room_.random(fmt::format("sim/process/{}/{}", name_, processes_)),
      room_.options().wake_delay);
}

}  // namespace moonquake::sim
