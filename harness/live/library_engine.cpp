// The application's calls, in terms of the classic interface. What that cannot do is never asked
// for, since `fitToLibraries` has taken it out of the scenario.
#include "harness/live/library_engine.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "harness/live/live_node.h"
#include "harness/workload/batch_buffers.h"

namespace moonquake::live {
namespace {

class LibraryEngine final : public harness::Engine {
 public:
  LibraryEngine(LiveNode& node, const Config& config) : node_(node) {
    const Settings settings(config.values().begin(), config.values().end());
    node_.giveUpFor(call<&LibraryServer::load>("dlopen", settings));
    std::string name;
    std::tie(start_status_, name) =
        call<&LibraryServer::start>("createTransferEngine", node_.usesRdma());
    node_.giveUpFor(node_.call<&LibraryServer::checkListeners>());
    node_.hasStarted(start_status_, name);
  }

  ~LibraryEngine() override {
    if (halted()) node_.callbacks().abandon();
  }

  bool halted() const override { return !node_.running(); }
  Status startStatus() const override { return start_status_; }
  void shutdown(StatusCallback done) override {
    shut_down_ = true;
    node_.call<&LibraryServer::shutdown>(node_.callbacks().await(std::move(done)));
  }

  void openSegment(const std::string& name, OpenCallback done) override {
    const OpenCallback opened = [this, name, done](const Status& status, SegmentID handle) {
      if (status.ok()) node_.emit({.type = EventType::kSegmentOpened}, name);
      done(status, handle);
    };
    node_.call<&LibraryServer::openSegment>(name, node_.callbacks().await(opened));
  }
  Status closeSegment(SegmentID handle) override {
    return call<&LibraryServer::closeSegment>("closeSegment", handle);
  }

  Status registerLocalMemory(void* addr, std::size_t size, Permission permission) override {
    return call<&LibraryServer::registerLocalMemory>("registerLocalMemory", addr, size,
                                                     permission != kLocalReadWrite);
  }
  void unregisterLocalMemory(void* addr, std::size_t /*size*/, StatusCallback done) override {
    node_.call<&LibraryServer::unregisterLocalMemory>(addr,
                                                      node_.callbacks().await(std::move(done)));
  }

  BatchID allocateBatch(harness::Seat& seat, Closure on_progress) override {
    batches_[++batches_made_].seat = &seat;
    node_.callbacks().on_progress[batches_made_] = std::move(on_progress);
    return batches_made_;
  }
  Status freeBatch(BatchID batch) override {
    node_.callbacks().on_progress.erase(batch);
    batches_.erase(batch);
    if (!shut_down_) node_.call<&LibraryServer::freeBatch>(batch);
    return {};
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests) override {
    return submit({batch, requests});
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                        const Notification& notification) override {
    return submit({batch, requests, {notification}});
  }

  Status readTasks(harness::Seat& seat, std::vector<TransferStatus>& statuses) override {
    Batch& batch = batches_.at(seat.batch);
    if (shut_down_) {
      // The application looks again only once the engine is gone.
      for (TransferStatus& status : batch.statuses) {
        if (!isTerminal(status.s)) status.s = CANCELED;
      }
    } else {
      adopt(node_.call<&LibraryServer::readBatch>(seat.batch), batch);
    }
    statuses = batch.statuses;
    return {};
  }
  Status getTransferStatus(BatchID batch, TransferStatus& status) override {
    const std::vector<TransferStatus>& tasks = batches_.at(batch).statuses;
    const auto count = std::ranges::count(tasks, COMPLETED, &TransferStatus::s);
    status.s = count == std::ssize(tasks) ? COMPLETED : FAILED;
    if (!std::ranges::all_of(tasks, isTerminal, &TransferStatus::s)) status.s = PENDING;
    return {};
  }
  Status getTaskReport(BatchID id, std::size_t task, TaskReport& report) override {
    const Batch& batch = batches_.at(id);
    if (batch.statuses[task].s == COMPLETED) return {};
    report.detail = batch.refusal.empty() ? "the interface gives no reason" : batch.refusal;
    node_.emit({.type = EventType::kTaskFailed, .batch = id, .task = task}, batch.peer);
    return {};
  }
  Status receiveNotification(std::vector<Notification>& notifications) override {
    Status status;
    std::tie(status, notifications) =
        call<&LibraryServer::receiveNotification>("getNotifsFromEngine");
    return status;
  }

  Status getSegmentInfo(SegmentID /*handle*/, SegmentInfo& /*info*/) override { lacks(); }
  void fencePeer(const std::string& /*name*/, StatusCallback /*done*/) override { lacks(); }
  Status cancelTransfer(BatchID /*batch*/) override { lacks(); }
  Status progressBatch(BatchID /*batch*/, TransferStatus& /*status*/) override { lacks(); }

 private:
  struct Batch {
    harness::Seat* seat = nullptr;
    std::string peer{};
    std::vector<TransferStatus> statuses{};
    std::string refusal{};
    bool noted_as_blocked = false;
  };

  [[noreturn]] static void lacks() {
    throw std::logic_error("the classic interface has no such call");
  }

  /// For a method that waits for that function of the library's.
  template <auto Method, typename... Args>
  ResultOf<Method> call(std::string_view function, const Args&... args) {
    node_.waitsFor(function);
    ResultOf<Method> result = node_.call<Method>(args...);
    node_.waitsFor("");
    return result;
  }

  Status submit(BatchOrder order) {
    Batch& batch = batches_.at(order.id);
    batch.peer = node_.segmentNameOfTarget(batch.seat->task(0));
    batch.statuses.assign(order.requests.size(), {PENDING});
    for (std::size_t i = 0; i < order.requests.size(); ++i) {
      order.destinations.push_back(batch.seat->destination(i));
    }
    node_.call<&LibraryServer::submit>(order);
    for (std::size_t i = 0; i < order.requests.size(); ++i) {
      node_.emit({.type = EventType::kTaskSubmitted, .batch = order.id, .task = i}, batch.peer);
    }
    return {};
  }

  void adopt(BatchState state, Batch& batch) {
    if (halted()) return;
    for (std::size_t i = 0; i < state.tasks.glimpses.size(); ++i) {
      // The destination may have been wiped since, and even before the look.
      if (!state.tasks.glimpses[i] || !batch.seat->destination(i)) continue;
      batch.seat->glimpsed(i, *state.tasks.glimpses[i]);
    }
    batch.statuses = std::move(state.tasks.statuses);
    batch.refusal = std::move(state.refusal);
    if (!state.blocked_in.empty() && !std::exchange(batch.noted_as_blocked, true)) {
      node_.note("a batch is blocked in " + state.blocked_in);
    }
  }

  LiveNode& node_;
  Status start_status_;
  bool shut_down_ = false;
  BatchID batches_made_ = 0;
  std::map<BatchID, Batch> batches_;
};

}  // namespace

std::unique_ptr<harness::Engine> libraryEngine(LiveNode& node, const Config& config) {
  return std::make_unique<LibraryEngine>(node, config);
}

}  // namespace moonquake::live
