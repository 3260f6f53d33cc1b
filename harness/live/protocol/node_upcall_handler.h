// What a node's process tells the harness, and what it asks.
#pragma once

#include <moonquake/events.h>
#include <moonquake/fault_verbs.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/live/protocol/rpc_methods.h"

namespace moonquake::live {

/// Names a call that takes a callback.
using CallId = std::uint64_t;

/// The harness hears these at any time, also while it waits for a reply, so none may call a node.
class NodeListener {
 public:
  virtual ~NodeListener() = default;

  /// The event's views are void, and `peer` and `detail` stand for them.
  virtual void emitted(Event event, const std::string& peer, const std::string& detail) = 0;
  virtual void logged(LogLevel level, const std::string& line) = 0;
  virtual void misused(const std::string& what) = 0;
  /// Each of its threads has had a turn since it was last asked to catch up.
  virtual void caughtUp() = 0;

  virtual void calledBack(CallId call, const Status& status, SegmentID segment) = 0;
  virtual void progressed(BatchID batch) = 0;
  /// A submission has failed, after the harness was told OK.
  virtual void refused(const Status& why) = 0;
  /// A call of its library's has failed, with no right to.
  virtual void failed(const std::string& function, const Status& why) = 0;

  // The questions of TransportFaults and VerbsFaults. Work comes without its pointers.
  virtual bool failInstall(TransportType type) = 0;
  virtual std::optional<std::size_t> refuseSubmit(TransportType type,
                                                  const std::vector<Request>& requests) = 0;
  virtual Duration delaySubmit(TransportType type, const std::vector<Request>& requests) = 0;
  virtual TransferStatusEnum corruptStatus(TransportType type, const Request& request,
                                           TransferStatusEnum actual) = 0;
  virtual int failCall(VerbsCall call, const VerbsSite& site) = 0;
  virtual ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) = 0;
  virtual std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) = 0;
  virtual bool holdCompletion(const VerbsSite& site) = 0;
  /// Whether the teardown that is under way takes in this QP.
  virtual bool choosesQp(const VerbsSite& site) = 0;
};

struct ListenerMethods
    : Methods<&NodeListener::emitted, &NodeListener::logged, &NodeListener::misused,
              &NodeListener::caughtUp, &NodeListener::calledBack, &NodeListener::progressed,
              &NodeListener::refused, &NodeListener::failed, &NodeListener::failInstall,
              &NodeListener::refuseSubmit, &NodeListener::delaySubmit, &NodeListener::corruptStatus,
              &NodeListener::failCall, &NodeListener::failWork, &NodeListener::flipBit,
              &NodeListener::holdCompletion, &NodeListener::choosesQp> {};

}  // namespace moonquake::live
