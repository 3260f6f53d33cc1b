// One node's software RDMA device, as faults break it. It lasts through the node's restarts.
#pragma once

#include <moonquake/internal/soft_wire.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "harness/sim/gids.h"

namespace moonquake::harness {

/// SoftRdma's faults, on a device that may be in another process.
class NicLevers {
 public:
  virtual ~NicLevers() = default;

  virtual void setPortUp(std::size_t nic, bool up, bool silent) = 0;
  virtual void setFailed(std::size_t nic, bool failed) = 0;
  virtual void changeGid(std::size_t nic, const SoftGid& gid) = 0;
  virtual std::size_t overrunCqs(std::size_t nic) = 0;
};

class Hardware {
 public:
  /// The device's NICs have the GIDs that `softGid` gives for `host`.
  Hardware(NicLevers& device, std::uint16_t host, std::size_t nics)
      : device_(device), host_(host), nics_(nics) {}

  std::size_t nics() const { return nics_.size(); }

  /// These nest: a NIC works when each call that broke it has had one that mends it.
  void setPortDown(std::size_t nic, bool down, bool silent) {
    if (flips(nics_[nic].downs, down)) device_.setPortUp(nic, !down, silent);
  }
  void setFailed(std::size_t nic, bool failed) {
    if (flips(nics_[nic].failures, failed)) device_.setFailed(nic, failed);
  }

  void changeGid(std::size_t nic, bool same_address) {
    if (!same_address) ++nics_[nic].moves;
    device_.changeGid(nic, sim::movedGid(softGid(host_, nic), nics_[nic].moves));
  }
  std::size_t overrunCqs(std::size_t nic) { return device_.overrunCqs(nic); }

  /// For a device that has been made anew with its node's process: breaks it as the old one was.
  void breakAnew() {
    for (std::size_t nic = 0; nic < nics(); ++nic) {
      if (nics_[nic].moves > 0) changeGid(nic, true);
      if (nics_[nic].downs > 0) device_.setPortUp(nic, false, true);
      if (nics_[nic].failures > 0) device_.setFailed(nic, true);
    }
  }

 private:
  struct Nic {
    int downs = 0;
    int failures = 0;
    std::uint64_t moves = 0;
  };

  static bool flips(int& depth, bool deeper) { return deeper ? depth++ == 0 : --depth == 0; }

  NicLevers& device_;
  std::uint16_t host_;
  std::vector<Nic> nics_;
};

}  // namespace moonquake::harness
