#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <string>

#include "engine/api/config/settings.h"
#include "engine/util/event_reporter.h"

namespace moonquake {

class Gpus;
class StuckConnections;
class Topology;

/// What every part of one engine shares. Constant once the engine has started.
struct Runtime {
  Env& env;
  Executor& network;  ///< Owns every session and data connection.
  Executor&
      memory;  ///< For pinning and unpinning that no caller's thread does. It can take seconds.
  const Settings& settings;
  const Reporter& reporter;
  Topology& topology;
  Gpus& gpus;
  StuckConnections& stuck;
  std::uint64_t incarnation = 0;
  std::string name{};
};

}  // namespace moonquake
