#include <moonquake/engine.h>

#include <utility>
#include <vector>

#include "harness/bench/callers/caller.h"

namespace moonquake::bench {
namespace {

std::shared_ptr<Config> configFromEnvironment() {
  auto config = std::make_shared<Config>();
  throwIfError(config->loadEnvironment(), "the environment");
  return config;
}

class CppCaller final : public Caller {
 public:
  CppCaller() { throwIfError(engine_.startStatus(), "the engine did not start"); }

  std::string name() override { return engine_.getSegmentName(); }
  void registerMemory(void* address, std::size_t length) override {
    throwIfError(engine_.registerLocalMemory(address, length), "registering");
  }
  void unregisterMemory(void* address) override {
    throwIfError(engine_.unregisterLocalMemory(address), "unregistering");
  }
  std::uint64_t takeNotifications() override {
    std::vector<Notification> arrived;
    throwIfError(engine_.receiveNotification(arrived), "receiving");
    return arrived.size();
  }

  void open(const std::string& peer) override {
    throwIfError(engine_.openSegment(segment_, peer), "opening the target");
  }

  Closure prepare(const BatchSpec& batch) override {
    std::vector<Request> requests;
    for (const auto& [local, remote, length] : batch.pages)
      requests.push_back({batch.op, local, segment_, remote, length});
    return [this, requests = std::move(requests), notifies = batch.notifies] {
      throwIfError(notifies ? transferAndNotify(requests) : engine_.transferSync(requests),
                   "a transfer failed");
    };
  }

 private:
  Status transferAndNotify(const std::vector<Request>& requests) {
    const BatchID batch = engine_.allocateBatch(requests.size());
    Status status = engine_.submitTransfer(batch, requests, {"bench", "done"});
    if (status.ok()) status = engine_.waitTransferCompletion(batch);
    engine_.freeBatch(batch);
    return status;
  }

  TransferEngine engine_{configFromEnvironment()};
  SegmentID segment_ = LOCAL_SEGMENT_ID;
};

}  // namespace

std::unique_ptr<Caller> makeCppCaller() { return std::make_unique<CppCaller>(); }

}  // namespace moonquake::bench
