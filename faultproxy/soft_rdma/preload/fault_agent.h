// Applies the supervisor's fault commands to this process's NICs, on a thread of its own. It is
// never destroyed.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "faultproxy/soft_rdma/preload/process_nics.h"

namespace moonquake::preload {

class FaultAgent {
 public:
  FaultAgent(SupervisorClient& supervisor, const ProcessNics& nics);

  /// Returns the NICs' verbs, wrapped in the fault decorator.
  std::shared_ptr<Verbs> verbs() const { return verbs_; }
  void reportHits();

 private:
  struct InstalledLinkFault {
    SoftFabric::FaultId id;
    std::uint64_t reported = 0;
  };

  void serve();
  bool waitForCommand();

  ExecReply handle(const FaultSubscription& command);
  ExecReply handle(const ResumeThread& command);
  ExecReply handle(const AddLinkFault& command);
  ExecReply handle(const RemoveLinkFault& command);
  ExecReply handle(const TearDownQps& command);
  ExecReply handle(const ReleaseCompletions& command);
  ExecReply handle(const SetPortUp& command);
  ExecReply handle(const SetDeviceFailed& command);
  ExecReply handle(const ChangeGid& command);
  ExecReply handle(const OverrunCqs& command);

  SupervisorClient& supervisor_;
  const ProcessNics& nics_;
  std::shared_ptr<FaultVerbs> verbs_;
  std::mutex mutex_;
  /// Only the agent's thread changes this.
  std::map<std::uint64_t, InstalledLinkFault> link_faults_;
};

}  // namespace moonquake::preload
