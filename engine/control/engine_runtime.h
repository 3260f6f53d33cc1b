#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <string>

#include "engine/api/config/settings.h"
#include "engine/util/event_reporter.h"

namespace moonquake {

class GpuSet;
class StuckConnections;
class Topology;

/// The services that every component of one engine shares. It is constant once the engine has
/// started.
struct EngineRuntime {
  Env& env;
  Executor& network;  ///< Owns every session and data connection.
  Executor& memory;   ///< Pins and unpins memory in the background, which can take seconds.
  const EngineSettings& settings;
  const EventReporter& reporter;
  Topology& topology;
  GpuSet& gpus;
  StuckConnections& stuck_connections;
  std::uint64_t incarnation = 0;
  std::string name{};
};

}  // namespace moonquake
