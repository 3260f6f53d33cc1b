// Declares, parses and validates the options of `moonquake run`.
#pragma once

#include <moonquake/env.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/campaign/campaign.h"
#include "harness/campaign/campaign_plan.h"
#include "harness/cli/subcommand.h"
#include "harness/live/run_modes.h"
#include "harness/lockstep/lockstep.h"

namespace moonquake::cli {

/// The validated options of `run`, `explore`, `sweep` or `shrink`.
struct RunSettings {
  harness::RunMode modeOf(const harness::Scenario& scenario) const {
    return mode ? *mode : live::defaultMode(scenario, live);
  }

  std::optional<harness::RunMode> mode{};  ///< As `--mode` gave it.
  live::LiveOptions live{};
  std::optional<harness::CountRange> seeds{};
  reports::Shard shard{};
  campaign::IsolationOptions isolation{};
  bool has_time_limit = false;  ///< `--timeout` was given.
  std::string out = "out";
  std::string leg{};
  std::optional<LogLevel> log{};
  std::optional<std::string> trace{};
};

std::vector<OptionSpec> runOptions();

/// Returns the options of `run` that have these names, for another subcommand to reuse.
std::vector<OptionSpec> runOptions(std::initializer_list<std::string_view> names);

/// These throw UsageError. An option that the subcommand does not declare gets its default.
RunSettings readRunSettings(const CommandArguments& arguments);
std::optional<Duration> readTime(const CommandArguments& arguments, std::string_view option);
std::optional<std::uint64_t> readCount(const CommandArguments& arguments, std::string_view option);
std::optional<std::uint64_t> readSeed(const CommandArguments& arguments);
std::optional<lockstep::StopPoint> readStopPoint(const CommandArguments& arguments);
std::vector<std::string> readDevices(const CommandArguments& arguments);

/// Returns why the scenario cannot run in the settings' mode and with their options, or "".
std::string reasonToSkip(const harness::Scenario& scenario, const RunSettings& settings);

/// Returns the options that can change a run's result, and that its replay command therefore needs.
std::vector<std::string> replayOptions(const CommandArguments& arguments, harness::RunMode mode);

/// Returns the fields of results.json that describe the campaign, with no runs.
reports::CampaignResults resultsHeader(const RunSettings& settings,
                                       std::vector<reports::ScenarioInfo> scenarios);

}  // namespace moonquake::cli
