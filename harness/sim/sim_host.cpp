#include "harness/sim/sim_host.h"

#include <fmt/core.h>

#include <utility>

#include "harness/sim/rdma_network.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

SimHost::SimHost(Simulation& simulation, HostId id, std::string name, SimHostRdmaOptions options)
    : simulation_(simulation), id_(id), name_(std::move(name)) {
  if (options.nics == 0) return;
  Random random = simulation.random(fmt::format("sim/device/{}", name_));
  options.device.seed = random.next();
  options.device.gids.clear();
  for (int nic = 0; nic < options.nics; ++nic) {
    options.device.gids.push_back(softGid(id, nic));
    simulation.rdmaNetwork()->attach(*this, nic, options.device.gids.back());
  }
  // The device runs in a process of its own with no wake-up delay, since hardware is neither
  // scheduled nor frozen or killed.
  auto nic_process = std::make_shared<SimProcess>(*this, random, Duration(0));
  device_ =
      SoftRdma::create(std::move(nic_process), simulation.rdmaNetwork(), std::move(options.device));
}

std::shared_ptr<SimProcess> SimHost::startProcess() {
  simulation_.trace().add(name_, "start", {++processes_started_});
  return std::make_shared<SimProcess>(
      *this, simulation_.random(fmt::format("sim/process/{}/{}", name_, processes_started_)),
      simulation_.options().wake_delay);
}

}  // namespace moonquake::sim
