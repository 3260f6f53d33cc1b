// A process's connection to its supervisor, `moonquake exec`. Without a supervisor, the process has
// no faults and prints its reports to stderr. It is thread-safe, and is never destroyed.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "engine/util/file_descriptor.h"
#include "faultproxy/rpc/fault_agent.h"
#include "faultproxy/rpc/server.h"
#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"

namespace moonquake::preload {

struct ProcessNics;

class SupervisorConnection final : private ProcessControl {
 public:
  SupervisorConnection();

  const ProcessSetup& setup() const { return setup_; }
  /// Puts the NICs under the supervisor's faults, if it has any, and returns the verbs that the
  /// program is to use. Call it once.
  std::shared_ptr<Verbs> attach(const ProcessNics& nics);
  /// A forked child calls this, so that the supervisor notices when the parent exits.
  void disconnect();

  void reportObjectCount(VerbsObjectKind kind, int change);
  void reportNotice(std::string_view what);
  void reportMisuse(std::string_view what);
  void reportHits();
  /// If the supervisor has asked for this point, reports it and waits for the faults that it
  /// triggers.
  void pauseAt(TriggerPoint point);

 private:
  void setTriggerPoints(std::uint32_t mask) override { trigger_points_ = mask; }
  void serve();

  FileDescriptor main_socket_;
  FileDescriptor reply_socket_;
  rpc::Server server_;
  ProcessSetup setup_;
  std::optional<rpc::FaultAgent> agent_;
  std::atomic<std::uint32_t> trigger_points_ = 0;
};

}  // namespace moonquake::preload
