// A node's engine, as the harness calls it. Each method is TransferEngine's of that name, with its
// outputs as results and a CallId for its callback.
#pragma once

#include <moonquake/engine.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/workload/destination_check.h"

namespace moonquake::live {

class Crew;
class Rig;
class Uplink;

template <typename T>
using With = std::tuple<Status, T>;
using Settings = std::vector<std::tuple<std::string, std::string>>;

struct TaskReadings {
  std::vector<TransferStatus> statuses;
  /// One for each destination that was given; set if its task read COMPLETED and it was wrong.
  std::vector<std::optional<harness::Glimpse>> glimpses;

  auto fields() { return std::tie(statuses, glimpses); }
};

class EngineServer {
 public:
  /// With more than one, a Crew of so many threads submits. The harness is then told OK at once,
  /// and hears later of a refusal.
  EngineServer(Rig& rig, Uplink& uplink, std::size_t threads);
  ~EngineServer();

  Status start(const Settings& settings);
  void destroy();
  void shutdown(CallId call);
  /// Returns once every submission has been made.
  void settle() { settled(); }
  void catchUp();

  void openSegment(const std::string& name, CallId call);
  void openByName(const std::string& name, SegmentID handle, CallId call);
  Status closeSegment(SegmentID handle) { return settled().closeSegment(handle); }
  With<SegmentInfo> getSegmentInfo(SegmentID handle);
  void fencePeer(const std::string& name, CallId call);

  With<void*> allocateLocalMemory(std::size_t size);
  Status registerLocalMemory(void* addr, std::size_t size, Permission permission) {
    return engine_->registerLocalMemory(addr, size, permission);
  }
  void unregisterLocalMemory(void* addr, std::size_t size, CallId call);

  BatchID allocateBatch(std::size_t capacity);
  Status freeBatch(BatchID batch) { return settled(batch).freeBatch(batch); }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests);
  Status submitAndNotify(BatchID batch, const std::vector<Request>& requests,
                         const Notification& notification);
  Status cancelTransfer(BatchID batch) { return settled(batch).cancelTransfer(batch); }

  With<TransferStatus> readBatch(BatchID batch);
  /// Looks at the destinations here and at once, before anything more can land there.
  With<TaskReadings> readTasks(
      BatchID batch, const std::vector<std::optional<harness::Destination>>& destinations);
  With<TaskReport> getTaskReport(BatchID batch, std::size_t task);
  With<TransferStatus> progressBatch(BatchID batch);
  With<std::vector<Notification>> receiveNotification();

 private:
  StatusCallback callback(CallId call);
  Status submit(BatchID batch, std::function<Status()> call);
  /// The engine, for a call that an application makes only after its submissions, or that batch's.
  TransferEngine& settled();
  TransferEngine& settled(BatchID batch);

  Rig& rig_;
  Uplink& uplink_;
  std::size_t threads_;
  std::optional<TransferEngine> engine_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace moonquake::live
