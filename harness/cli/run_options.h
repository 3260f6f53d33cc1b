// The options of `moonquake run`, checked.
#pragma once

#include <moonquake/env.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/campaign/campaign.h"
#include "harness/campaign/campaign_plan.h"
#include "harness/cli/subcommand.h"
#include "harness/live/live_run.h"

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

/// Those of `run` with these names, for another subcommand.
std::vector<Option> runOptions(std::initializer_list<std::string_view> names);

/// These throw UsageError. An option that the subcommand lacks has its default.
RunSettings readRunSettings(const Arguments& arguments);
std::optional<Duration> readTime(const Arguments& arguments, std::string_view option);
std::optional<std::uint64_t> readCount(const Arguments& arguments, std::string_view option);
std::optional<std::uint64_t> readSeed(const Arguments& arguments);
std::vector<std::string> readDevices(const Arguments& arguments);

/// What results.json says of a campaign, before its runs.
reports::Results headOf(const RunSettings& settings, std::vector<reports::ScenarioInfo> scenarios);

}  // namespace moonquake::cli
