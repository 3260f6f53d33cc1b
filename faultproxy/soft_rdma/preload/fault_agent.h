// Puts the supervisor's faults on this process's NICs, on a thread of its own. It is never
// destroyed.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "faultproxy/soft_rdma/preload/process_nics.h"

namespace moonquake::preload {

class Levers {
 public:
  Levers(SupervisorLine& line, const Nics& nics);

  /// The NICs' verbs, with the faults.
  std::shared_ptr<Verbs> verbs() const { return verbs_; }
  void reportHits();

 private:
  struct OnLinks {
    SoftFabric::FaultId id;
    std::uint64_t reported = 0;
  };

  void serve();
  bool awaitOrder();

  Answer obey(const Interest& order);
  Answer obey(const GoOn& order);
  Answer obey(const AddLinkFault& order);
  Answer obey(const RemoveLinkFault& order);
  Answer obey(const TearDownQps& order);
  Answer obey(const ReleaseCompletions& order);
  Answer obey(const SetPortUp& order);
  Answer obey(const SetFailed& order);
  Answer obey(const ChangeGid& order);
  Answer obey(const OverrunCqs& order);

  SupervisorLine& line_;
  const Nics& nics_;
  std::shared_ptr<FaultVerbs> verbs_;
  std::mutex mutex_;
  std::map<std::uint64_t, OnLinks> link_faults_;  ///< Changed only by the thread.
};

}  // namespace moonquake::preload
