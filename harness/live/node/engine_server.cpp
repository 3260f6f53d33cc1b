#include "harness/live/node/engine_server.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "faultproxy/rpc/server.h"
#include "harness/live/node/callers/extra_callers.h"
#include "harness/live/node/node_runtime.h"
#include "harness/live/node/submit_threads.h"
#include "harness/workload/engine_under_test.h"

namespace moonquake::live {
namespace {

template <typename T, typename Call>
StatusAnd<T> withOutput(Call call) {
  StatusAnd<T> result;
  std::get<0>(result) = call(std::get<1>(result));
  return result;
}

}  // namespace

EngineServer::EngineServer(const LiveNodeConfig& node_config, NodeRuntime& runtime,
                           rpc::Server& rpc)
    : node_config_(node_config), runtime_(runtime), rpc_(rpc) {}

EngineServer::~EngineServer() { destroy(); }

Status EngineServer::start(const SettingPairs& settings) {
  const auto config = std::make_shared<Config>();
  for (const auto& [key, value] : settings) config->set(key, value);
  TransferEngine& engine = engine_.emplace(config, runtime_.engineOptions());
  if (node_config_.threads > 1)
    submit_threads_ = std::make_unique<SubmitThreads>(engine, node_config_.threads);
  if (node_config_.extra_callers > 0 && engine.available()) {
    extra_callers_ = std::make_unique<ExtraCallers>(
        engine, node_config_.extra_callers, node_config_.seed + node_config_.incarnation,
        [this](const std::string& call, const Status& why) {
          rpc_.notify<&NodeUpcallHandler::onCallFailed>(call, why);
        });
  }
  return engine.startStatus();
}

void EngineServer::destroy() {
  submit_threads_.reset();
  if (extra_callers_) extra_callers_->stop();
  engine_.reset();
  extra_callers_.reset();
}

void EngineServer::heartbeat() {
  if (submit_threads_) submit_threads_->waitForSubmission();
  runtime_.heartbeat();
}

void EngineServer::shutdown(CallbackId callback_id) {
  TransferEngine& engine = engineAfterSubmissions();
  if (extra_callers_) return extra_callers_->shutDownEngine(makeCallback(callback_id));
  engine.shutdown(makeCallback(callback_id));
}

void EngineServer::openSegment(const std::string& name, CallbackId callback_id) {
  if (extra_callers_) extra_callers_->addPeer(name);
  engine_->openSegment(name, [this, callback_id](const Status& status, SegmentID handle) {
    rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, status, handle);
  });
}

void EngineServer::openByName(const std::string& name, SegmentID handle, CallbackId callback_id) {
  if (extra_callers_) extra_callers_->addPeer(name);
  harness::openByName(engineAfterSubmissions(), name, handle,
                      [this, callback_id](const Status& status, SegmentID id) {
                        rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, status, id);
                      });
}

StatusAnd<SegmentInfo> EngineServer::getSegmentInfo(SegmentID handle) {
  return withOutput<SegmentInfo>([&](SegmentInfo& info) {
    Status status = engine_->getSegmentInfo(handle, info);
    std::erase_if(info.buffers, CallerBuffers::isOne);
    return status;
  });
}

void EngineServer::fencePeer(const std::string& name, CallbackId callback_id) {
  engine_->fencePeer(name, makeCallback(callback_id));
}

StatusAnd<void*> EngineServer::allocateLocalMemory(std::size_t size) {
  return withOutput<void*>([&](auto& addr) { return engine_->allocateLocalMemory(&addr, size); });
}

void EngineServer::unregisterLocalMemory(void* addr, std::size_t size, CallbackId callback_id) {
  engineAfterSubmissions().unregisterLocalMemory(addr, size, makeCallback(callback_id));
}

BatchID EngineServer::allocateBatch(std::size_t capacity, bool may_be_refused) {
  // An empty batch makes no progress, so the id is set before the callback needs it.
  const auto id = std::make_shared<BatchID>();
  *id = engine_->allocateBatch(capacity,
                               [this, id] { rpc_.notify<&NodeUpcallHandler::onProgress>(*id); });
  if (may_be_refused) refusable_batch_ = *id;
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

StatusAnd<TransferStatus> EngineServer::readBatch(BatchID batch) {
  return withOutput<TransferStatus>(
      [&](auto& status) { return engineAfterSubmissions(batch).getTransferStatus(batch, status); });
}

StatusAnd<TaskPollResults> EngineServer::readTasks(
    BatchID batch, const std::vector<std::optional<harness::DestinationCheck>>& checks) {
  return withOutput<TaskPollResults>([&](TaskPollResults& results) {
    results.mismatches.resize(checks.size());
    Status status = engineAfterSubmissions(batch).getTransferStatus(batch, results.statuses);
    for (std::size_t i = 0; i < std::min(checks.size(), results.statuses.size()); ++i) {
      if (checks[i] && results.statuses[i].s == COMPLETED) {
        results.mismatches[i] = checkDestination(*checks[i]);
      }
    }
    return status;
  });
}

StatusAnd<TaskReport> EngineServer::getTaskReport(BatchID batch, std::size_t task) {
  return withOutput<TaskReport>(
      [&](auto& report) { return engine_->getTaskReport(batch, task, report); });
}

StatusAnd<TransferStatus> EngineServer::progressBatch(BatchID batch) {
  return withOutput<TransferStatus>(
      [&](auto& status) { return engineAfterSubmissions(batch).progressBatch(batch, status); });
}

StatusAnd<std::vector<Notification>> EngineServer::receiveNotification() {
  return withOutput<std::vector<Notification>>([&](auto& notifications) {
    return extra_callers_ ? extra_callers_->receiveForHarness(notifications)
                          : engine_->receiveNotification(notifications);
  });
}

void EngineServer::wakeExtraCallers(Duration interval) {
  if (extra_callers_) extra_callers_->wake(interval);
}

std::string EngineServer::unfinishedExtraCall() {
  return extra_callers_ ? extra_callers_->unfinishedCall() : "";
}

std::uint64_t EngineServer::countFallbacks() { return harness::countFallbacks(*engine_); }

StatusCallback EngineServer::makeCallback(CallbackId callback_id) {
  return [this, callback_id](const Status& status) {
    rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, status, SegmentID());
  };
}

Status EngineServer::submit(BatchID batch, std::function<Status()> submit_call) {
  if (!submit_threads_ || batch == refusable_batch_) return submit_call();
  submit_threads_->enqueue(batch, [this, submit_call = std::move(submit_call)] {
    if (const Status status = submit_call(); !status.ok())
      rpc_.notify<&NodeUpcallHandler::onSubmitFailed>(status);
  });
  return {};
}

TransferEngine& EngineServer::engineAfterSubmissions() {
  if (submit_threads_) submit_threads_->waitForSubmission();
  return *engine_;
}

TransferEngine& EngineServer::engineAfterSubmissions(BatchID batch) {
  if (submit_threads_) submit_threads_->waitForSubmission(batch);
  return *engine_;
}

}  // namespace moonquake::live
