#include "harness/live/node/engine_server.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "harness/live/node/node_rpc_server.h"
#include "harness/live/node/node_runtime.h"
#include "harness/live/node/submit_threads.h"
#include "harness/workload/engine_under_test.h"

namespace moonquake::live {
namespace {

template <typename T, typename Call>
With<T> withOutput(Call call) {
  With<T> result;
  std::get<0>(result) = call(std::get<1>(result));
  return result;
}

}  // namespace

EngineServer::EngineServer(Rig& rig, Uplink& uplink, std::size_t threads)
    : rig_(rig), uplink_(uplink), threads_(threads) {}

EngineServer::~EngineServer() = default;

Status EngineServer::start(const Settings& settings) {
  const auto config = std::make_shared<Config>();
  for (const auto& [key, value] : settings) config->set(key, value);
  TransferEngine& engine = engine_.emplace(config, rig_.engineOptions());
  if (threads_ > 1) crew_ = std::make_unique<Crew>(engine, threads_);
  return engine.startStatus();
}

void EngineServer::destroy() {
  crew_.reset();
  engine_.reset();
}

void EngineServer::catchUp() {
  if (crew_) crew_->settle();
  rig_.catchUp();
}

void EngineServer::shutdown(CallId call) { settled().shutdown(callback(call)); }

void EngineServer::openSegment(const std::string& name, CallId call) {
  engine_->openSegment(name, [this, call](const Status& status, SegmentID handle) {
    uplink_.tell<&NodeListener::calledBack>(call, status, handle);
  });
}

void EngineServer::openByName(const std::string& name, SegmentID handle, CallId call) {
  harness::openByName(settled(), name, handle, [this, call](const Status& status, SegmentID id) {
    uplink_.tell<&NodeListener::calledBack>(call, status, id);
  });
}

With<SegmentInfo> EngineServer::getSegmentInfo(SegmentID handle) {
  return withOutput<SegmentInfo>([&](auto& info) { return engine_->getSegmentInfo(handle, info); });
}

void EngineServer::fencePeer(const std::string& name, CallId call) {
  engine_->fencePeer(name, callback(call));
}

With<void*> EngineServer::allocateLocalMemory(std::size_t size) {
  return withOutput<void*>([&](auto& addr) { return engine_->allocateLocalMemory(&addr, size); });
}

void EngineServer::unregisterLocalMemory(void* addr, std::size_t size, CallId call) {
  settled().unregisterLocalMemory(addr, size, callback(call));
}

BatchID EngineServer::allocateBatch(std::size_t capacity) {
  // An empty batch makes no progress, so the id is there before it is needed.
  const auto id = std::make_shared<BatchID>();
  *id = engine_->allocateBatch(capacity,
                               [this, id] { uplink_.tell<&NodeListener::progressed>(*id); });
  return *id;
}

Status EngineServer::submitTransfer(BatchID batch, const std::vector<Request>& requests) {
  return submit(batch, [=, this] { return engine_->submitTransfer(batch, requests); });
}

Status EngineServer::submitAndNotify(BatchID batch, const std::vector<Request>& requests,
                                     const Notification& notification) {
  return submit(batch,
                [=, this] { return engine_->submitTransfer(batch, requests, notification); });
}

With<TransferStatus> EngineServer::readBatch(BatchID batch) {
  return withOutput<TransferStatus>(
      [&](auto& status) { return settled(batch).getTransferStatus(batch, status); });
}

With<TaskReadings> EngineServer::readTasks(
    BatchID batch, const std::vector<std::optional<harness::Destination>>& destinations) {
  return withOutput<TaskReadings>([&](TaskReadings& readings) {
    readings.glimpses.resize(destinations.size());
    Status status = settled(batch).getTransferStatus(batch, readings.statuses);
    for (std::size_t i = 0; i < std::min(destinations.size(), readings.statuses.size()); ++i) {
      if (destinations[i] && readings.statuses[i].s == COMPLETED) {
        readings.glimpses[i] = glanceAt(*destinations[i]);
      }
    }
    return status;
  });
}

With<TaskReport> EngineServer::getTaskReport(BatchID batch, std::size_t task) {
  return withOutput<TaskReport>(
      [&](auto& report) { return engine_->getTaskReport(batch, task, report); });
}

With<TransferStatus> EngineServer::progressBatch(BatchID batch) {
  return withOutput<TransferStatus>(
      [&](auto& status) { return settled(batch).progressBatch(batch, status); });
}

With<std::vector<Notification>> EngineServer::receiveNotification() {
  return withOutput<std::vector<Notification>>(
      [&](auto& notifications) { return engine_->receiveNotification(notifications); });
}

StatusCallback EngineServer::callback(CallId call) {
  return [this, call](const Status& status) {
    uplink_.tell<&NodeListener::calledBack>(call, status, SegmentID());
  };
}

Status EngineServer::submit(BatchID batch, std::function<Status()> call) {
  if (!crew_) return call();
  crew_->hand(batch, [this, call = std::move(call)] {
    if (const Status status = call(); !status.ok()) uplink_.tell<&NodeListener::refused>(status);
  });
  return {};
}

TransferEngine& EngineServer::settled() {
  if (crew_) crew_->settle();
  return *engine_;
}

TransferEngine& EngineServer::settled(BatchID batch) {
  if (crew_) crew_->settle(batch);
  return *engine_;
}

}  // namespace moonquake::live
