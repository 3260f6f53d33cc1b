// The upcalls from a node's process to the harness: notices, and queries about faults in its
// transports and sockets. Those about verbs go to an `rpc::FaultQueryHandler`.
#pragma once

#include <moonquake/env.h>
#include <moonquake/events.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "faultproxy/decorators/verbs/nic_use_verbs.h"
#include "faultproxy/rpc/fault_queries.h"

namespace moonquake::live {

/// Identifies a pending call that takes a callback.
using CallbackId = std::uint64_t;

/// The harness handles these at any time, even while it waits for a reply, so none of them may call
/// a node.
class NodeUpcallHandler {
 public:
  virtual ~NodeUpcallHandler() = default;

  /// The event's string views are invalid in this process, so `peer` and `detail` replace them.
  virtual void onEvent(Event event, const std::string& peer, const std::string& detail) = 0;
  virtual void onLog(LogLevel level, const std::string& line) = 0;
  virtual void onMisuse(const std::string& what) = 0;
  /// Each of the node's threads has run since the last heartbeat was sent.
  virtual void onHeartbeatAck() = 0;

  virtual void onCallback(CallbackId id, const Status& status, SegmentID segment) = 0;
  virtual void onProgress(BatchID batch) = 0;
  /// A submission has failed, after the harness was given OK for it.
  virtual void onSubmitFailed(const Status& why) = 0;
  /// A call that the node made by itself has failed, though it had no valid reason to.
  virtual void onCallFailed(const std::string& function, const Status& why) = 0;
  virtual void onNicUse(faultproxy::NicUse use) = 0;

  // These are the queries of TransportFaults.
  virtual bool failInstall(TransportType type) = 0;
  virtual std::optional<std::size_t> refuseSubmit(TransportType type,
                                                  const std::vector<Request>& requests) = 0;
  virtual Duration delaySubmit(TransportType type, const std::vector<Request>& requests) = 0;
  virtual TransferStatusEnum corruptStatus(TransportType type, const Request& request,
                                           TransferStatusEnum actual) = 0;

  /// This is the query of a StreamFaultHook.
  virtual int failSocketCall(const std::string& name, Purpose purpose) = 0;

  struct Methods : rpc::FaultQueryHandler::Methods::With<
                       &NodeUpcallHandler::onEvent, &NodeUpcallHandler::onLog,
                       &NodeUpcallHandler::onMisuse, &NodeUpcallHandler::onHeartbeatAck,
                       &NodeUpcallHandler::onCallback, &NodeUpcallHandler::onProgress,
                       &NodeUpcallHandler::onSubmitFailed, &NodeUpcallHandler::onCallFailed,
                       &NodeUpcallHandler::onNicUse, &NodeUpcallHandler::failInstall,
                       &NodeUpcallHandler::refuseSubmit, &NodeUpcallHandler::delaySubmit,
                       &NodeUpcallHandler::corruptStatus, &NodeUpcallHandler::failSocketCall> {};
};

}  // namespace moonquake::live
