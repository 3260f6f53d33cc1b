// The configuration that a node's process is given when it starts. The node knows nothing else
// about the scenario.
#pragma once

#include <moonquake/events.h>
#include <moonquake/transport.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "harness/scenario/scenario.h"

namespace moonquake::live {

using harness::NodeIndex;

/// A node's name and address, which are the same in all of its incarnations.
struct HostEntry {
  std::string name;
  std::string address;
  std::uint16_t control_port = 0;
  int nics = 0;

  auto fields() { return std::tie(name, address, control_port, nics); }
};

/// Which kind of GPU holds a node's slots, if any.
enum class GpuKind : std::uint8_t { kNone, kReal, kSoft };

/// Describes a library that a node runs in place of our engine.
struct LibraryConfig {
  std::string path;
  bool notifies = false;        ///< The library must have the notification functions.
  bool in_namespace = false;    ///< If this is false, the library must be kept on loopback.
  bool use_tcp_proxy = false;   ///< Its connections pass through the node's FaultEnv.
  std::string store_address{};  ///< It is "HOST:PORT", if the run has a metadata store.
  harness::LibraryStart start{};

  auto fields() {
    return std::tie(path, notifies, in_namespace, use_tcp_proxy, store_address, start);
  }
};

struct LiveNodeConfig {
  NodeIndex node = 0;
  /// One for each node, and then the metadata store, if there is one.
  std::vector<HostEntry> hosts;
  std::uint64_t seed = 0;
  std::uint64_t incarnation = 0;
  std::size_t threads = 1;
  std::size_t extra_callers = 0;
  bool in_lockstep = false;

  std::vector<std::string> real_devices;
  /// Without real devices, the run's software devices find each other under this name.
  std::string fabric;
  harness::DeviceSpec soft_device;
  Hardware hardware;
  std::vector<int> rails;
  GpuKind gpu = GpuKind::kNone;
  LibraryConfig library{};

  /// The events that trigger some fault. A thread that emits one pauses until the fault has been
  /// injected.
  std::vector<EventType> trigger_events;
  bool forward_logs = false;
  std::span<std::byte> log_memory;  ///< If there is any, the logs go to its SharedLog, not by RPC.
  /// The slots of other nodes that are mapped in this process.
  std::vector<std::span<std::byte>> foreign_memory;

  auto fields() {
    return std::tie(node, hosts, seed, incarnation, threads, extra_callers, in_lockstep,
                    real_devices, fabric, soft_device, hardware, rails, gpu, library,
                    trigger_events, forward_logs, log_memory, foreign_memory);
  }
};

/// Code that runs in a node's process. Code cannot be sent over RPC, so only a node that the
/// harness forks itself has these hooks. Any of them may be null.
struct NodeForkHooks {
  /// It works like `RunOptions::wrap_transport`.
  std::function<std::shared_ptr<Transport>(std::shared_ptr<Transport>)> wrap_transport{};
  Closure before_threads{};
  Closure before_engine{};  ///< It runs after the software device has joined its fabric.
};

}  // namespace moonquake::live
