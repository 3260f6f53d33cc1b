#include "engine/core/engine_impl.h"

#include <utility>

#include "engine/control/segment_name.h"
#include "engine/util/await.h"

namespace moonquake {

TransferEngine::Impl::Impl(const std::shared_ptr<Config>& config, EngineOptions engine_options)
    : options(std::move(engine_options)),
      env(options.env ? options.env : Env::system()),
      start_status(parseSettings(config ? *config : Config(), settings)),
      reporter(*env, *counters, options.observer, settings.log_level),
      network(env->makeExecutor("mq-network")),
      memory(env->makeExecutor("mq-memory")),
      worker(settings.progress_worker ? env->makeExecutor("mq-progress") : nullptr),
      runtime{*env,         *network, *memory,
              settings,     reporter, topology,
              gpus,         workers,  closing_connections,
              env->random()},
      control(openControl()),
      registry(runtime, transports, control->shareable_memory, control->exporter, barriers,
               [this] { installer.retrySoon(); }),
      allocator(runtime, registry, settings.enabled[SHM] ? &control->shareable_memory : nullptr),
      installer(*control, transports, registry),
      segments(*control, registry),
      verifier(*control, registry),
      resolver(runtime, registry, segments),
      batch_context{runtime, resolver, transports, segments, verifier, callbacks},
      batches(batch_context, worker ? *worker : *network) {
  counters->available = start_status.ok();
  control->drive_batch = [this](BatchID id) { batches.drive(id); };
  if (start_status.ok()) {
    installer.installBuiltIns(config, options);
  } else {
    reporter.log(LogLevel::kError, "the engine cannot start: " + start_status.message());
  }
  network->start();
  memory->start();
  callbacks.start();
  if (worker) worker->start();
  if (control->name_resolver && env->mayBlock()) awaitNameLease();
}

void TransferEngine::Impl::awaitNameLease() {
  start_status = await(*env, [this](const StatusCallback& done) {
    network->post([this, done] { control->name_resolver->whenStarted(done); });
  });
  if (start_status.ok()) return;
  reporter.log(LogLevel::kError, "the engine cannot start: " + start_status.message());
  shutDown([](const Status&) {});
}

std::unique_ptr<ControlService> TransferEngine::Impl::openControl() {
  auto service = std::make_unique<ControlService>(runtime);
  if (start_status.ok()) start_status = topology.open();
  std::unique_ptr<store::MetadataStore> store;
  if (start_status.ok()) start_status = store::makeStore({*env, *network, settings}, store);
  const bool named = store && !settings.store.name.empty();
  if (named) start_status = checkStoreName(settings.store.name).withContext("local_segment_name");
  if (start_status.ok()) start_status = service->server.open();
  if (!start_status.ok()) return service;
  listen_address = {settings.listen.host, service->server.port()};
  runtime.name = named ? settings.store.name : segmentName(listen_address);
  if (!store) return service;
  service->name_resolver =
      std::make_unique<NameResolver>(runtime, std::move(store), service->server, service->peers);
  return service;
}

void TransferEngine::Impl::stop() {
  destroying_ = true;
  if (control->name_resolver) await(*env, [this](const StatusCallback& done) { shutDown(done); });
  shutDown([](const Status&) {});
  if (control->name_resolver) network->post([this] { control->name_resolver->finishClose(); });
  // The other executors post to the network executor, so it stops last.
  callbacks.stop();
  if (worker) worker->stop();
  memory->stop();
  network->stop();
}

Status TransferEngine::Impl::checkProcess() const { return checkForkDepth(fork_depth_); }

Status TransferEngine::Impl::checkAvailable() const {
  if (Status status = checkProcess(); !status.ok()) return status;
  if (!start_status.ok()) return start_status.withContext("the engine did not start");
  return shutting_down_ ? Status::Unavailable("the engine has shut down") : Status();
}

void TransferEngine::Impl::fence(const std::string& peer_name, StatusCallback done) {
  network->post(lifetime_.guard(
      [this, peer_name, done = std::move(done)] { fencer.fence(peer_name, done); }));
}

void TransferEngine::Impl::shutDown(StatusCallback done) {
  if (Status status = checkProcess(); !status.ok()) return done(status);
  shutting_down_ = true;
  counters->available = false;
  network->post(lifetime_.guard([this, done = std::move(done)] {
    closeConnections();
    waiting_shutdowns_.push_back(done);
    // The destructor is about to stop this executor, so it cannot wait for a later turn.
    if (destroying_ || closing_connections.empty()) return finishShutdowns();
    // Uninstalling blocks this executor, so each task first ends as soon as its own QPs stop.
    closing_connections.whenSettled(
        [](const ClosingConnections::Entry&) { return true; },
        [this](const Status&) { network->post(lifetime_.guard([this] { finishShutdowns(); })); });
  }));
}

void TransferEngine::Impl::closeConnections() {
  if (std::exchange(connections_closed_, true)) return;
  batches.close([this] {
    fencer.close();
    control->server.close();
    control->peers.close();
    return false;
  });
}

void TransferEngine::Impl::finishShutdowns() {
  for (const StatusCallback& done : std::exchange(waiting_shutdowns_, {})) finishShutdown(done);
}

void TransferEngine::Impl::finishShutdown(const StatusCallback& done) {
  if (!torn_down_) tearDown(destroying_);
  const Status export_status = control->exporter.close();
  // A peer's mapping keeps host pages alive, but freed GPU memory could be given to another owner.
  if (!export_status.ok() && destroying_)
    allocator.leakRegistered(MemoryAllocator::LeakScope::kGpuOnly);
  const Status status = teardown_status_.ok() ? export_status : teardown_status_;
  if (!status.ok()) reporter.log(LogLevel::kError, status.message());
  barriers.finishAll(teardown_status_);
  if (control->name_resolver)
    return control->name_resolver->close([done, status] { done(status); });
  done(status);
}

void TransferEngine::Impl::tearDown(bool is_final) {
  control->final_uninstall = is_final;
  batches.close([&] {
    teardown_status_ = installer.uninstallAll();
    workers.drain();  // One may be hashing registered memory.
    torn_down_ = teardown_status_.ok() || is_final;
    return torn_down_ || closing_connections.empty();
  });
  if (!teardown_status_.ok() && is_final)
    allocator.leakRegistered(MemoryAllocator::LeakScope::kAll);
}

}  // namespace moonquake
