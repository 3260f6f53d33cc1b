#include "harness/live/remote_engine.h"

#include <utility>

#include "harness/live/live_node.h"
#include "harness/workload/batch_buffers.h"

namespace moonquake::live {
namespace {

class RemoteEngine final : public harness::Engine {
 public:
  RemoteEngine(LiveNode& node, const Config& config)
      : node_(node),
        lodging_(node.lodging()),
        start_status_(node.call<&EngineServer::start>(
            Settings(config.values().begin(), config.values().end()))) {}

  ~RemoteEngine() override {
    if (!halted()) {
      node_.call<&EngineServer::destroy>();
      if (!home_.empty()) node_.onHost<&Host::vacate>();
      return;
    }
    node_.callbacks().abandon();
  }

  bool halted() const override { return !node_.running(); }
  Status startStatus() const override { return start_status_; }
  void shutdown(StatusCallback done) override {
    node_.call<&EngineServer::shutdown>(await(std::move(done)));
    onTakenBack();
  }

  void openSegment(const std::string& name, OpenCallback done) override {
    node_.call<&EngineServer::openSegment>(name, await(std::move(done)));
  }
  void openByName(const std::string& name, SegmentID handle, OpenCallback done) override {
    node_.call<&EngineServer::openByName>(name, handle, await(std::move(done)));
  }
  Status closeSegment(SegmentID handle) override {
    return node_.call<&EngineServer::closeSegment>(handle);
  }
  Status getSegmentInfo(SegmentID handle, SegmentInfo& info) override {
    Status status = fetch<&EngineServer::getSegmentInfo>(info, handle);
    node_.addresses().learn(handle, info);
    return status;
  }
  void fencePeer(const std::string& name, StatusCallback done) override {
    node_.call<&EngineServer::fencePeer>(name, await(std::move(done)));
  }

  Status registerLocalMemory(void* addr, std::size_t size, Permission permission) override {
    if (lodging_ != Lodging::kHarness && permission != kLocalReadWrite) {
      return serveElsewhere({static_cast<std::byte*>(addr), size}, permission);
    }
    return node_.call<&EngineServer::registerLocalMemory>(node_.addresses().real(addr), size,
                                                          permission);
  }
  void unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done) override {
    const bool served = addr == home_.data();
    if (served && lodging_ == Lodging::kFile) {
      onTakenBack();
      return done({});
    }
    node_.call<&EngineServer::unregisterLocalMemory>(
        served ? allocated_ : node_.addresses().real(addr), size, await(std::move(done)));
  }

  BatchID allocateBatch(harness::Seat& seat, Closure on_progress) override {
    const BatchID batch = node_.call<&EngineServer::allocateBatch>(seat.size());
    node_.callbacks().on_progress[batch] = std::move(on_progress);
    return batch;
  }
  Status freeBatch(BatchID batch) override {
    node_.callbacks().on_progress.erase(batch);
    return node_.call<&EngineServer::freeBatch>(batch);
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests) override {
    return node_.call<&EngineServer::submitTransfer>(batch, node_.addresses().real(requests));
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                        const Notification& notification) override {
    return node_.call<&EngineServer::submitAndNotify>(batch, node_.addresses().real(requests),
                                                      notification);
  }
  Status cancelTransfer(BatchID batch) override {
    return node_.call<&EngineServer::cancelTransfer>(batch);
  }

  Status getTransferStatus(BatchID batch, TransferStatus& status) override {
    return fetch<&EngineServer::readBatch>(status, batch);
  }
  Status readTasks(harness::Seat& seat, std::vector<TransferStatus>& statuses) override {
    std::vector<std::optional<harness::Destination>> destinations(seat.size());
    for (std::size_t i = 0; i < seat.size(); ++i) {
      const bool reads = seat.task(i).op == Request::READ;
      if (node_.addresses().moved(reads ? LOCAL_SEGMENT_ID : seat.handle.id)) continue;
      if (node_.mapsPeers() || reads) {
        destinations[i] = seat.destination(i);
      }
    }
    TaskReadings readings;
    Status status = fetch<&EngineServer::readTasks>(readings, seat.batch, destinations);
    for (std::size_t i = 0; i < readings.glimpses.size(); ++i) {
      if (readings.glimpses[i]) seat.glimpsed(i, *readings.glimpses[i]);
    }
    statuses = std::move(readings.statuses);
    return status;
  }
  Status getTaskReport(BatchID batch, std::size_t task, TaskReport& report) override {
    return fetch<&EngineServer::getTaskReport>(report, batch, task);
  }
  Status progressBatch(BatchID batch, TransferStatus& status) override {
    return fetch<&EngineServer::progressBatch>(status, batch);
  }
  Status receiveNotification(std::vector<Notification>& notifications) override {
    return fetch<&EngineServer::receiveNotification>(notifications);
  }

 private:
  Status serveElsewhere(std::span<std::byte> home, Permission permission) {
    home_ = home;
    if (lodging_ == Lodging::kFile) {
      node_.onHost<&Host::publish>(home, node_.filePath());
      return {};
    }
    if (allocated_ == nullptr) {
      Status status = fetch<&EngineServer::allocateLocalMemory>(allocated_, home.size());
      if (!status.ok()) return status;
      node_.onHost<&Host::follow>(home_, reinterpret_cast<std::uint64_t>(allocated_));
    }
    return node_.call<&EngineServer::registerLocalMemory>(allocated_, home.size(), permission);
  }

  void onTakenBack() {
    if (lodging_ == Lodging::kFile) node_.onHost<&Host::vacate>();
  }

  template <auto Method, typename Output, typename... Args>
  Status fetch(Output& output, const Args&... args) {
    Status status;
    std::tie(status, output) = node_.call<Method>(args...);
    return status;
  }

  template <typename Callback>
  CallId await(Callback done) {
    return node_.callbacks().await(std::move(done));
  }

  LiveNode& node_;
  const Lodging lodging_;
  std::span<std::byte> home_;  ///< Of its served slots, once they have lain elsewhere.
  void* allocated_ = nullptr;
  Status start_status_;
};

}  // namespace

std::unique_ptr<harness::Engine> remoteEngine(LiveNode& node, const Config& config) {
  return std::make_unique<RemoteEngine>(node, config);
}

}  // namespace moonquake::live
