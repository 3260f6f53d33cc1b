// A simulated machine. It and its NICs outlive the processes that run on it.
#pragma once

#include <moonquake/soft_rdma.h>

#include <cstdint>
#include <memory>
#include <string>

#include "faultproxy/network_faults/fault_rule.h"

namespace moonquake::sim {

class SimProcess;
class Simulation;

struct SimHostRdmaOptions {
  int nics = 0;  ///< The number of RDMA NICs, up to 256. Streams need none.
  /// The host overwrites `gids` and `seed`.
  SoftRdmaOptions device{};
};

class SimHost {
 public:
  /// Create a host with `Simulation::addHost`.
  SimHost(Simulation& simulation, HostId id, std::string name, SimHostRdmaOptions options);

  Simulation& simulation() const { return simulation_; }
  HostId id() const { return id_; }
  const std::string& name() const { return name_; }

  /// Returns the RDMA device itself, for counting its objects and injecting faults, or null if the
  /// host has no NIC. An engine uses `SimProcess::makeVerbs` instead.
  const std::shared_ptr<SoftRdma>& device() const { return device_; }

  /// Each process has its own random streams.
  std::shared_ptr<SimProcess> startProcess();

 private:
  Simulation& simulation_;
  HostId id_;
  std::string name_;
  std::uint64_t processes_started_ = 0;
  std::shared_ptr<SoftRdma> device_;
};

}  // namespace moonquake::sim
