// A live run's metadata store, on loopback. It has a process of its own, because the harness forks
// nodes throughout a run and so must have no threads.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "harness/process/checked_fd.h"

namespace moonquake::live {

/// Throws std::runtime_error if the process cannot start, or has died.
class StoreProcess {
 public:
  StoreProcess() : StoreProcess(harness::Descriptor::socketPair()) {}
  ~StoreProcess();

  std::uint16_t port() const { return port_; }
  /// As StandInStore's, but they return once they have taken effect.
  void leave(bool wipe);
  void comeBack();

 private:
  explicit StoreProcess(std::pair<harness::Descriptor, harness::Descriptor> ends);
  void order(char what);

  harness::Descriptor channel_;
  pid_t pid_ = 0;
  std::uint16_t port_ = 0;
};

}  // namespace moonquake::live
