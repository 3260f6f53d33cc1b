#include "engine/core/engine_impl.h"

#include "engine/control/segment_name.h"
#include "engine/util/await.h"

namespace moonquake {

TransferEngine::Parts::Parts(const std::shared_ptr<Config>& config, EngineOptions given)
    : options(std::move(given)),
      env(options.env ? options.env : Env::system()),
      start_status(parseSettings(config ? *config : Config(), settings)),
      reporter(*env, *counters, options.observer, settings.log_level),
      network(env->makeExecutor("mq-network")),
      memory(env->makeExecutor("mq-memory")),
      worker(settings.progress_worker ? env->makeExecutor("mq-progress") : nullptr),
      runtime{*env, *network, *memory, settings, reporter, topology, gpus, stuck, env->random()},
      control(openControl()),
      registry(runtime, transports, control->backings, control->lender, waits,
               [this] { installer.retrySoon(); }),
      allocator(runtime, registry, settings.enabled[SHM] ? &control->backings : nullptr),
      installer(*control, transports, registry),
      segments(*control, registry),
      verifier(*control, registry),
      resolver(runtime, registry, segments),
      batch_context{runtime, resolver, transports, segments, verifier},
      batches(batch_context, worker ? *worker : *network) {
  counters->available = start_status.ok();
  if (start_status.ok()) {
    installer.installBuiltIns(config, options);
  } else {
    reporter.log(LogLevel::kError, "the engine cannot start: " + start_status.message());
  }
  network->start();
  memory->start();
  if (worker) worker->start();
  if (control->directory && env->mayBlock()) awaitName();
}

void TransferEngine::Parts::awaitName() {
  start_status = await(*env, [this](const StatusCallback& done) {
    network->post([this, done] { control->directory->whenStarted(done); });
  });
  if (start_status.ok()) return;
  reporter.log(LogLevel::kError, "the engine cannot start: " + start_status.message());
  shutDown([](const Status&) {});
}

std::unique_ptr<ControlService> TransferEngine::Parts::openControl() {
  auto service = std::make_unique<ControlService>(runtime);
  if (start_status.ok()) start_status = topology.open();
  std::unique_ptr<store::Store> store;
  if (start_status.ok()) start_status = store::makeStore({*env, *network, settings}, store);
  const bool named = store && !settings.store.name.empty();
  if (named) start_status = checkName(settings.store.name).withContext("local_segment_name");
  if (start_status.ok()) start_status = service->reception.open();
  if (!start_status.ok()) return service;
  listening = {settings.listen.host, service->reception.port()};
  runtime.name = named ? settings.store.name : segmentName(listening);
  if (!store) return service;
  service->directory =
      std::make_unique<Directory>(runtime, std::move(store), service->reception, service->peers);
  return service;
}

void TransferEngine::Parts::stop() {
  ending_ = true;
  if (control->directory) await(*env, [this](const StatusCallback& done) { shutDown(done); });
  shutDown([](const Status&) {});
  if (control->directory) network->post([this] { control->directory->giveUp(); });
  // The others post to the network, which has the last word.
  if (worker) worker->stop();
  memory->stop();
  network->stop();
}

Status TransferEngine::Parts::checkProcess() const { return checkForkDepth(fork_depth_); }

Status TransferEngine::Parts::checkAvailable() const {
  if (Status status = checkProcess(); !status.ok()) return status;
  if (!start_status.ok()) return start_status.withContext("the engine did not start");
  return shutting_down_ ? Status::Unavailable("the engine has shut down") : Status();
}

StatusCallback TransferEngine::Parts::onExecutor(StatusCallback done) {
  if (!checkProcess().ok()) return done;
  return [this, done = std::move(done)](const Status& status) {
    network->post([done, status] { done(status); });
  };
}

void TransferEngine::Parts::fence(const std::string& peer_name, StatusCallback done) {
  network->post(lifetime_.guard(
      [this, peer_name, done = std::move(done)] { fencer.fence(peer_name, done); }));
}

void TransferEngine::Parts::shutDown(StatusCallback done) {
  if (Status status = checkProcess(); !status.ok()) return done(status);
  shutting_down_ = true;
  counters->available = false;
  network->post(lifetime_.guard([this, done = std::move(done)] {
    if (!torn_down_) tearDown(ending_);
    const Status unshared = control->lender.close();
    // A peer's mapping of host memory keeps its pages. A GPU's could be given to another owner.
    if (!unshared.ok() && ending_) allocator.leakRegistered(Allocator::Where::kOnGpus);
    const Status status = teardown_status_.ok() ? unshared : teardown_status_;
    if (!status.ok()) reporter.log(LogLevel::kError, status.message());
    waits.finishAll(teardown_status_);
    if (control->directory) return control->directory->close([done, status] { done(status); });
    done(status);
  }));
}

void TransferEngine::Parts::tearDown(bool last) {
  control->last_uninstall = last;
  batches.close([&] {
    fencer.close();
    control->reception.close();
    control->peers.close();
    teardown_status_ = installer.uninstallAll();
    torn_down_ = teardown_status_.ok() || last;
    return torn_down_ || stuck.empty();
  });
  if (!teardown_status_.ok() && last) allocator.leakRegistered(Allocator::Where::kAnywhere);
}

}  // namespace moonquake
