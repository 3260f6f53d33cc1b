// The options of `moonquake run`, checked.
#pragma once

#include <moonquake/env.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/cli/campaign/isolation.h"
#include "harness/cli/campaign/plan.h"
#include "harness/cli/command.h"
#include "harness/live/live.h"

namespace moonquake::cli {

struct RunSettings {
  harness::Mode mode = harness::Mode::kSim;
  live::LiveOptions live{};
  std::optional<harness::CountRange> seeds{};
  Shard shard{};
  Isolation isolation{};
  std::string out = "out";
  std::string leg{};
  std::optional<LogLevel> log{};
  std::optional<std::string> trace{};
};

std::vector<Option> runOptions();

/// Throws UsageError.
RunSettings readRunSettings(const Arguments& arguments);

}  // namespace moonquake::cli
