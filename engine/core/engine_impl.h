#pragma once

#include <moonquake/engine.h>

#include <atomic>
#include <memory>

#include "engine/control/stuck_connections.h"
#include "engine/core/batch_table.h"
#include "engine/core/memory_allocator.h"
#include "engine/core/peer_fencer.h"
#include "engine/core/transport_installer.h"
#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/os/fork_depth.h"
#include "engine/platform/topology/topology.h"

namespace moonquake {

/// What an engine is made of, in the order in which the parts depend on each other, and how they
/// start and stop.
struct TransferEngine::Parts {
  Parts(const std::shared_ptr<Config>& config, EngineOptions given);

  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  /// OK unless this is a copy that `fork` made. A copy has no threads, and its locks may be held
  /// for ever, so nothing of it may be used.
  Status checkProcess() const;
  /// OK while the engine is available.
  Status checkAvailable() const;
  /// Wraps a user's callback so that it runs on the network executor, with no lock held. In a
  /// copy that `fork` made, it runs at once.
  StatusCallback onExecutor(StatusCallback done);
  void fence(const std::string& peer_name, StatusCallback done);
  void shutDown(StatusCallback done);
  /// Shuts down and joins the threads, while callbacks can still use the whole engine.
  void stop();

  const EngineOptions options;
  const std::shared_ptr<Env> env;
  Settings settings;
  Status start_status;
  Address listening;
  const std::shared_ptr<Counters> counters = std::make_shared<Counters>();
  const Reporter reporter;
  const std::unique_ptr<Executor> network;
  const std::unique_ptr<Executor> memory;
  const std::unique_ptr<Executor> worker;  ///< Null while the progress worker is off.
  Topology topology{settings.topology, reporter};
  Gpus gpus{options.cuda, *env};
  StuckConnections stuck{*env, *network, reporter};
  Runtime runtime;
  const std::unique_ptr<ControlService> control;
  TransportSet transports;
  Waits waits;
  Fencer fencer{*control, transports, waits};
  Registry registry;
  Allocator allocator;
  Installer installer;
  Segments segments;
  Verifier verifier;
  const Resolver resolver;
  const BatchContext batch_context;
  BatchTable batches;

 private:
  std::unique_ptr<ControlService> openControl();
  /// So that peers can find the engine as soon as its constructor has returned.
  void awaitName();
  /// If a transport fails to uninstall it can be called again, unless this was the `last` time.
  void tearDown(bool last);

  const std::uint32_t fork_depth_ = forkDepth();
  std::atomic<bool> shutting_down_{false};
  std::atomic<bool> ending_{false};  ///< The destructor has begun.
  bool torn_down_ = false;           ///< Belongs to the network executor.
  Status teardown_status_;           ///< Likewise.
  Lifetime lifetime_;
};

}  // namespace moonquake
