// What a node's process is told as it starts. It knows nothing else of the scenario.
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

/// Where a node can be reached, in each of its lives.
struct Site {
  std::string name;
  std::string address;
  std::uint16_t control_port = 0;
  int nics = 0;

  auto fields() { return std::tie(name, address, control_port, nics); }
};

/// Where a node has its slots.
enum class GpuKind : std::uint8_t { kNone, kReal, kSoft };

/// A library that a node runs in place of our engine.
struct LibraryBoot {
  std::string path;
  bool notifies = false;      ///< It needs the functions for that.
  bool in_namespace = false;  ///< If not, it must be kept on loopback.
  bool relayed = false;       ///< Its connections are to pass through the node's FaultEnv.

  auto fields() { return std::tie(path, notifies, in_namespace, relayed); }
};

struct Boot {
  NodeIndex node = 0;
  std::vector<Site> sites;  ///< By node; then the metadata store, if there is one.
  std::uint64_t seed = 0;
  std::size_t threads = 1;

  std::vector<std::string> real_devices;
  /// If there are none: the name under which the run's software devices find each other.
  std::string fabric;
  harness::DeviceSpec soft_device;
  GpuKind gpu = GpuKind::kNone;
  LibraryBoot library{};

  /// Those that some fault waits for.
  std::vector<EventType> held_events;
  bool logs = false;
  /// The slots of other nodes, where this process has them mapped.
  std::vector<std::span<std::byte>> foreign_memory;

  auto fields() {
    return std::tie(node, sites, seed, threads, real_devices, fabric, soft_device, gpu, library,
                    held_events, logs, foreign_memory);
  }
};

/// Code cannot be sent, so only a node that the harness forks itself has these. Any may be null.
struct Inheritance {
  /// As `RunOptions::wrap_transport`.
  std::function<std::shared_ptr<Transport>(std::shared_ptr<Transport>)> wrap_transport{};
  Closure before_threads{};
  Closure before_engine{};  ///< And after the software device has joined the others.
};

}  // namespace moonquake::live
