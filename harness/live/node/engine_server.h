// Serves the harness's calls on a node's engine. Each method calls the TransferEngine method of the
// same name, returns its outputs as results, and takes a CallbackId in place of a callback.
#pragma once

#include <moonquake/engine.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "faultproxy/rpc/server.h"
#include "harness/live/protocol/node_config.h"
#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/workload/data_pattern.h"

namespace moonquake::live {

class ExtraCallers;
class SubmitThreads;
class NodeRuntime;

template <typename T>
using StatusAnd = std::tuple<Status, T>;
using SettingPairs = std::vector<std::tuple<std::string, std::string>>;

struct TaskPollResults {
  std::vector<TransferStatus> statuses;
  /// There is one for each destination check. It is set if the task read COMPLETED but its
  /// destination was wrong.
  std::vector<std::optional<harness::DestinationMismatch>> mismatches;

  auto fields() { return std::tie(statuses, mismatches); }
};

class EngineServer {
 public:
  /// With more than one thread, SubmitThreads makes the submissions. The harness then gets OK at
  /// once, and is notified later if one fails.
  EngineServer(const LiveNodeConfig& node_config, NodeRuntime& runtime, rpc::Server& rpc);
  ~EngineServer();

  Status start(const SettingPairs& settings);
  void destroy();
  void shutdown(CallbackId callback_id);
  /// Returns once every queued submission has been made.
  void waitForSubmissions() { engineAfterSubmissions(); }
  void heartbeat();

  void openSegment(const std::string& name, CallbackId callback_id);
  void openByName(const std::string& name, SegmentID handle, CallbackId callback_id);
  Status closeSegment(SegmentID handle) { return engineAfterSubmissions().closeSegment(handle); }
  /// It leaves out the buffers of the peer's extra callers.
  StatusAnd<SegmentInfo> getSegmentInfo(SegmentID handle);
  void fencePeer(const std::string& name, CallbackId callback_id);

  StatusAnd<void*> allocateLocalMemory(std::size_t size);
  Status registerLocalMemory(void* addr, std::size_t size, Permission permission) {
    return engine_->registerLocalMemory(addr, size, permission);
  }
  void unregisterLocalMemory(void* addr, std::size_t size, CallbackId callback_id);

  /// If the engine may rightly refuse its submission, that is made at once, by the calling thread.
  BatchID allocateBatch(std::size_t capacity, bool may_be_refused);
  Status freeBatch(BatchID batch) { return engineAfterSubmissions(batch).freeBatch(batch); }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests);
  Status submitAndNotify(BatchID batch, const std::vector<Request>& requests,
                         const Notification& notification);
  Status cancelTransfer(BatchID batch) {
    return engineAfterSubmissions(batch).cancelTransfer(batch);
  }

  StatusAnd<TransferStatus> readBatch(BatchID batch);
  /// Checks the destinations in this process and in the same step, before any more data can land
  /// there.
  StatusAnd<TaskPollResults> readTasks(
      BatchID batch, const std::vector<std::optional<harness::DestinationCheck>>& checks);
  StatusAnd<TaskReport> getTaskReport(BatchID batch, std::size_t task);
  StatusAnd<TransferStatus> progressBatch(BatchID batch);
  StatusAnd<std::vector<Notification>> receiveNotification();
  std::uint64_t countFallbacks();
  void wakeExtraCallers(Duration interval);
  std::string unfinishedExtraCall();

 private:
  StatusCallback makeCallback(CallbackId callback_id);
  Status submit(BatchID batch, std::function<Status()> submit_call);
  /// Waits for all queued submissions, or for that batch's, and returns the engine. It is for calls
  /// that an application makes only after those.
  TransferEngine& engineAfterSubmissions();
  TransferEngine& engineAfterSubmissions(BatchID batch);

  const LiveNodeConfig& node_config_;
  NodeRuntime& runtime_;
  rpc::Server& rpc_;
  std::unique_ptr<ExtraCallers> extra_callers_;
  std::optional<TransferEngine> engine_;
  std::unique_ptr<SubmitThreads> submit_threads_;
  BatchID refusable_batch_ = 0;
};

}  // namespace moonquake::live
