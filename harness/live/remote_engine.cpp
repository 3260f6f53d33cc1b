#include "harness/live/remote_engine.h"

#include <utility>

#include "harness/live/live_node.h"
#include "harness/workload/batch_buffers.h"

namespace moonquake::live {
namespace {

class RemoteEngine final : public harness::EngineUnderTest {
 public:
  RemoteEngine(LiveNode& node, const Config& config)
      : node_(node),
        placement_(node.slotPlacement()),
        start_status_(node.call<&EngineServer::start>(
            SettingPairs(config.values().begin(), config.values().end()))) {}

  ~RemoteEngine() override {
    if (!halted()) {
      node_.call<&EngineServer::destroy>();
      if (!moved_slots_.empty()) node_.callHost<&NodeHost::moveSlotsBack>();
      return;
    }
    node_.callbacks().failAll();
  }

  bool halted() const override { return !node_.running(); }
  Status startStatus() const override { return start_status_; }
  void shutdown(StatusCallback done) override {
    node_.call<&EngineServer::shutdown>(addCallback(std::move(done)));
    removeSlotFile();
  }

  void openSegment(const std::string& name, OpenCallback done) override {
    node_.call<&EngineServer::openSegment>(name, addCallback(std::move(done)));
  }
  void openByName(const std::string& name, SegmentID handle, OpenCallback done) override {
    node_.call<&EngineServer::openByName>(name, handle, addCallback(std::move(done)));
  }
  Status closeSegment(SegmentID handle) override {
    return node_.call<&EngineServer::closeSegment>(handle);
  }
  Status getSegmentInfo(SegmentID handle, SegmentInfo& info) override {
    Status status = callWithOutput<&EngineServer::getSegmentInfo>(info, handle);
    node_.addressMap().recordPeerBase(handle, info);
    return status;
  }
  void fencePeer(const std::string& name, StatusCallback done) override {
    node_.call<&EngineServer::fencePeer>(name, addCallback(std::move(done)));
  }

  Status registerLocalMemory(void* addr, std::size_t size, Permission permission) override {
    if (placement_ != SlotPlacement::kHarness && permission != kLocalReadWrite) {
      return moveAndServeSlots({static_cast<std::byte*>(addr), size}, permission);
    }
    return node_.call<&EngineServer::registerLocalMemory>(node_.addressMap().toActual(addr), size,
                                                          permission);
  }
  void unregisterLocalMemory(void* addr, std::size_t size, StatusCallback done) override {
    const bool served = addr == moved_slots_.data();
    if (served && placement_ == SlotPlacement::kFile) {
      removeSlotFile();
      return done({});
    }
    node_.call<&EngineServer::unregisterLocalMemory>(
        served ? allocated_ : node_.addressMap().toActual(addr), size,
        addCallback(std::move(done)));
  }

  BatchID allocateBatch(harness::BatchBuffers& buffers, Closure on_progress) override {
    const BatchID batch = node_.call<&EngineServer::allocateBatch>(
        buffers.size(), /*may_be_refused=*/buffers.task(0).out_of_range);
    node_.callbacks().on_progress[batch] = std::move(on_progress);
    return batch;
  }
  Status freeBatch(BatchID batch) override {
    node_.callbacks().on_progress.erase(batch);
    return node_.call<&EngineServer::freeBatch>(batch);
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests) override {
    return node_.call<&EngineServer::submitTransfer>(batch, node_.addressMap().toActual(requests));
  }
  Status submitTransfer(BatchID batch, const std::vector<Request>& requests,
                        const Notification& notification) override {
    return node_.call<&EngineServer::submitAndNotify>(batch, node_.addressMap().toActual(requests),
                                                      notification);
  }
  Status cancelTransfer(BatchID batch) override {
    return node_.call<&EngineServer::cancelTransfer>(batch);
  }

  Status getTransferStatus(BatchID batch, TransferStatus& status) override {
    return callWithOutput<&EngineServer::readBatch>(status, batch);
  }
  Status readTasks(harness::BatchBuffers& buffers, std::vector<TransferStatus>& statuses) override {
    std::vector<std::optional<harness::DestinationCheck>> checks(buffers.size());
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const bool reads = buffers.task(i).op == Request::READ;
      const SlotAddressMap& addresses = node_.addressMap();
      if (reads ? addresses.areLocalSlotsRelocated() : addresses.isRelocated(buffers.handle.id))
        continue;
      if (node_.mapsPeerSlots() || reads) {
        checks[i] = buffers.destinationCheck(i);
      }
    }
    TaskPollResults results;
    Status status = callWithOutput<&EngineServer::readTasks>(results, buffers.batch, checks);
    for (std::size_t i = 0; i < results.mismatches.size(); ++i) {
      if (results.mismatches[i]) buffers.recordMismatch(i, *results.mismatches[i]);
    }
    statuses = std::move(results.statuses);
    return status;
  }
  Status getTaskReport(BatchID batch, std::size_t task, TaskReport& report) override {
    return callWithOutput<&EngineServer::getTaskReport>(report, batch, task);
  }
  Status progressBatch(BatchID batch, TransferStatus& status) override {
    return callWithOutput<&EngineServer::progressBatch>(status, batch);
  }
  Status receiveNotification(std::vector<Notification>& notifications) override {
    return callWithOutput<&EngineServer::receiveNotification>(notifications);
  }
  std::uint64_t countFallbacks() override { return node_.call<&EngineServer::countFallbacks>(); }

 private:
  Status moveAndServeSlots(std::span<std::byte> original, Permission permission) {
    moved_slots_ = original;
    if (placement_ == SlotPlacement::kFile) {
      node_.callHost<&NodeHost::moveSlotsToFile>(original, node_.filePath());
      return {};
    }
    if (allocated_ == nullptr) {
      Status status =
          callWithOutput<&EngineServer::allocateLocalMemory>(allocated_, original.size());
      if (!status.ok()) return status;
      node_.callHost<&NodeHost::moveSlotsToEngineMemory>(
          moved_slots_, reinterpret_cast<std::uint64_t>(allocated_));
    }
    return node_.call<&EngineServer::registerLocalMemory>(allocated_, original.size(), permission);
  }

  void removeSlotFile() {
    if (placement_ == SlotPlacement::kFile) node_.callHost<&NodeHost::moveSlotsBack>();
  }

  template <auto Method, typename Output, typename... Args>
  Status callWithOutput(Output& output, const Args&... args) {
    Status status;
    std::tie(status, output) = node_.call<Method>(args...);
    return status;
  }

  template <typename Callback>
  CallbackId addCallback(Callback done) {
    return node_.callbacks().add(std::move(done));
  }

  LiveNode& node_;
  const SlotPlacement placement_;
  /// The original location of the served slots, once they have been moved.
  std::span<std::byte> moved_slots_;
  void* allocated_ = nullptr;
  Status start_status_;
};

}  // namespace

std::unique_ptr<harness::EngineUnderTest> makeRemoteEngine(LiveNode& node, const Config& config) {
  return std::make_unique<RemoteEngine>(node, config);
}

}  // namespace moonquake::live
