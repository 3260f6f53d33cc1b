// What an engine under test offers. The workload, the faults, the checkers and the commands ask for
// the capability that they depend on, and never which engine a node runs.
#pragma once

#include <string>
#include <vector>

#include "harness/scenario/expect.h"

namespace moonquake::harness {

/// The defaults describe our own engine.
struct EngineCapabilities {
  /// Messages use these two, as in "not applicable to a library: the classic interface has no ...".
  std::string description = "our engine";
  std::string interface_name = "our interface";
  /// If it is not empty, results say which promises the engine kept, under this name.
  std::string scorecard_name{};

  // Where it can run.

  std::vector<RunMode> modes{RunMode::kSim, RunMode::kLive};
  bool runs_by_launcher = true;
  /// It reaches the network and the device through the harness's Env, which resolves node names and
  /// applies faults. Otherwise it opens its own sockets and calls libibverbs itself.
  bool uses_env = true;
  bool uses_metadata_store = true;
  bool transfers_gpu_memory = true;
  /// It has shared memory, CUDA IPC and file segments.
  bool has_same_host_transports = true;
  /// A batch in flight does not occupy one of the harness's threads.
  bool has_batch_callbacks = true;

  // What its interface offers.

  bool has_cancel = true;
  bool has_fence = true;
  bool has_batch_status = true;
  bool has_manual_failover = true;  ///< It has `progressBatch`, and the settings that go with it.
  bool has_named_segments = true;
  bool has_request_timeout = true;
  bool has_request_priority = true;
  bool has_transport_hint = true;
  /// Faults can be injected between the engine and its transports.
  bool has_transport_hooks = true;

  // What it reports.

  /// Otherwise the only events are those that its calls and its sockets show.
  bool emits_events = true;
  bool reports_failure_reasons = true;
  bool reports_transport = true;  ///< It says which transport carried a task.
  /// Otherwise its caller learns of a peer's buffer out of band, once the buffer exists.
  bool lists_peer_buffers = true;

  // What it guarantees.

  /// A handle refers to the registrations that the peer had when it was opened. Otherwise it refers
  /// to the peer, and a task may land in whichever registration is current.
  bool handles_pin_registrations = true;
  /// A fault fails the tasks that it fails on our engine. Otherwise the engine may retry them, or
  /// follow a restarted peer.
  bool fails_tasks_predictably = true;
  /// A write over TCP does not land after its deadline, if both nodes have this capability.
  bool expires_tcp_writes = true;
  /// Its peers and flows bound the descriptors, QPs and other resources that it holds.
  bool has_resource_bounds = true;
  /// It stops serving memory as soon as it is told to unregister that memory or to shut down.
  bool stops_serving_at_once = true;
  bool allows_calls_during_shutdown = true;
  bool shuts_down_promptly = true;
};

/// Names one capability, as in `&EngineCapabilities::has_fence`.
using Capability = bool EngineCapabilities::*;

/// Returns what the harness may assume of any library with Mooncake's classic C interface.
EngineCapabilities classicLibraryCapabilities(const std::string& path);

}  // namespace moonquake::harness
