#pragma once

#include <moonquake/engine.h>

#include <atomic>
#include <memory>
#include <vector>

#include "engine/control/closing_connections.h"
#include "engine/core/batch_table.h"
#include "engine/core/callback_queue.h"
#include "engine/core/memory_allocator.h"
#include "engine/core/peer_fencer.h"
#include "engine/core/transport_installer.h"
#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/os/fork_depth.h"
#include "engine/platform/topology/topology.h"
#include "engine/util/worker_pool.h"

namespace moonquake {

/// The engine's components, declared in dependency order, and the code that starts and stops them.
struct TransferEngine::Impl {
  Impl(const std::shared_ptr<Config>& config, EngineOptions engine_options);

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  /// Returns an error in a forked child. The child's copy of the engine has no threads, and its
  /// locks may be held forever, so no part of it may be used.
  Status checkProcess() const;
  /// Returns OK if the engine has started and has not been shut down.
  Status checkAvailable() const;
  /// Wraps a user's callback, which may be empty, so that it runs on the callback thread. In a
  /// forked child, it runs immediately instead.
  template <typename... Arguments>
  std::function<void(Arguments...)> asCallback(std::function<void(Arguments...)> done) {
    if (!done) return [](const Arguments&...) {};
    if (!checkProcess().ok()) return done;
    return [this, done = std::move(done)](const Arguments&... arguments) {
      callbacks.post([done, arguments...] { done(arguments...); });
    };
  }
  void fence(const std::string& peer_name, StatusCallback done);
  void shutDown(StatusCallback done);
  /// Shuts down and joins the threads. The destructor calls this first, while callbacks can still
  /// use the whole engine.
  void stop();

  const EngineOptions options;
  const std::shared_ptr<Env> env;
  EngineSettings settings;
  Status start_status;
  Address listen_address;
  const std::shared_ptr<EngineCounters> counters = std::make_shared<EngineCounters>();
  const EventReporter reporter;
  const std::unique_ptr<Executor> network;
  const std::unique_ptr<Executor> memory;
  const std::unique_ptr<Executor> worker;  ///< Null if the progress worker is disabled.
  CallbackQueue callbacks{*env, *network};
  Topology topology{settings.topology, reporter};
  GpuSet gpus{options.cuda, *env};
  WorkerPool workers{*env, *network};
  ClosingConnections closing_connections;
  EngineRuntime runtime;
  const std::unique_ptr<ControlService> control;
  TransportSet transports;
  TransportBarriers barriers;
  PeerFencer fencer{*control, transports, barriers};
  MemoryRegistry registry;
  MemoryAllocator allocator;
  TransportInstaller installer;
  SegmentTable segments;
  ChecksumVerifier verifier;
  const RequestResolver resolver;
  const BatchContext batch_context;
  BatchTable batches;

 private:
  std::unique_ptr<ControlService> openControl();
  /// Waits until the engine's name is in the metadata store, so that peers can find it as soon as
  /// its constructor returns.
  void awaitNameLease();
  /// Cancels every task, and closes every session and connection.
  void closeConnections();
  void finishShutdowns();
  void finishShutdown(const StatusCallback& done);
  /// Uninstalls the transports. If one fails to uninstall, this can be called
  /// again, unless `is_final` was set.
  void tearDown(bool is_final);

  const std::uint32_t fork_depth_ = forkDepth();
  std::atomic<bool> shutting_down_{false};
  std::atomic<bool> destroying_{false};  ///< Set once the destructor has begun.
  // These four are used only on the network executor.
  bool connections_closed_ = false;
  std::vector<StatusCallback> waiting_shutdowns_;
  bool torn_down_ = false;
  Status teardown_status_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
