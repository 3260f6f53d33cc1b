// The calls that the application makes, on an engine that may be in another process. Each is
// TransferEngine's of that name.
#pragma once

#include <moonquake/engine.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace moonquake::harness {

class Seat;

class Engine {
 public:
  virtual ~Engine() = default;

  /// Its process is frozen or dead, and cannot be called.
  virtual bool halted() const { return false; }
  virtual Status startStatus() const = 0;
  virtual void shutdown(StatusCallback done) = 0;

  virtual void openSegment(const std::string& name, OpenCallback done) = 0;
  /// Gives `handle` back, or a new one from `openNamedSegment` if it is 0, once `reopenSegment` has
  /// returned.
  virtual void openByName(const std::string& name, SegmentID /*handle*/, OpenCallback done) {
    openSegment(name, std::move(done));
  }
  virtual Status closeSegment(SegmentID handle) = 0;
  virtual Status getSegmentInfo(SegmentID handle, SegmentInfo& info) = 0;
  virtual void fencePeer(const std::string& name, StatusCallback done) = 0;

  virtual Status registerLocalMemory(void* addr, std::size_t size, Permission permission) = 0;
  virtual void unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done) = 0;

  /// For the tasks that the seat has loaded.
  virtual BatchID allocateBatch(Seat& seat, Closure on_progress) = 0;
  virtual Status freeBatch(BatchID batch) = 0;
  virtual Status submitTransfer(BatchID batch, const std::vector<Request>& requests) = 0;
  virtual Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                                const Notification& notification) = 0;
  virtual Status cancelTransfer(BatchID batch) = 0;

  virtual Status getTransferStatus(BatchID batch, TransferStatus& status) = 0;
  /// `getTransferStatus` for each task of the seat's batch. The seat may be told of glimpses.
  virtual Status readTasks(Seat& seat, std::vector<TransferStatus>& statuses) = 0;
  virtual Status getTaskReport(BatchID batch, std::size_t task, TaskReport& report) = 0;
  virtual Status progressBatch(BatchID batch, TransferStatus& status) = 0;
  virtual Status receiveNotification(std::vector<Notification>& notifications) = 0;
};

/// `Engine::openByName`, for the process that has the engine.
void openByName(TransferEngine& engine, const std::string& name, SegmentID handle,
                OpenCallback done);

/// One in this process.
std::unique_ptr<Engine> localEngine(const Config& config, EngineOptions options);

}  // namespace moonquake::harness
