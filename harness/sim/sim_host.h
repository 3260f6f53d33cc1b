// A simulated machine. It and its NICs outlive the processes that run on it.
#pragma once

#include <moonquake/soft_rdma.h>

#include <cstdint>
#include <memory>
#include <string>

#include "harness/sim/fault_rules.h"

namespace moonquake::sim {

class Process;
class Room;

struct HostOptions {
  int nics = 0;  ///< RDMA NICs, up to 256. Streams do not need one.
  /// The host fills in `gids` and `seed`.
  SoftRdmaOptions device{};
};

class Host {
 public:
  /// See `Room::addHost`.
  Host(Room& room, HostId id, std::string name, HostOptions options);

  Room& room() const { return room_; }
  HostId id() const { return id_; }
  const std::string& name() const { return name_; }

  /// The hardware, for counting its objects and for breaking it. Null with no NIC. An engine takes
  /// `Process::makeVerbs` instead.
  const std::shared_ptr<SoftRdma>& device() const { return device_; }

  /// Each has random streams of its own.
  std::shared_ptr<Process> startProcess();

 private:
  Room& room_;
  HostId id_;
  std::string name_;
  std::uint64_t processes_ = 0;
  std::shared_ptr<SoftRdma> device_;
};

}  // namespace moonquake::sim
