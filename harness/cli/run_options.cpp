#include "harness/cli/run_options.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "harness/campaign/replay_command.h"
#include "harness/cli/build_info.h"
#include "harness/cli/load_scenarios.h"
#include "harness/live/lockstep_run.h"
#include "harness/run/run.h"
#include "reports/text/formatting.h"

namespace moonquake::cli {
namespace {

using harness::CountRange;
using harness::KeySpec;
using enum harness::ValueType;

constexpr std::size_t kMaxJobs = 256;
constexpr std::uint64_t kMaxSeeds = 1'000'000'000;

/// Values are written on the command line in the same way as in scenarios.
template <typename T>
std::optional<T> readOption(const CommandArguments& arguments, const KeySpec& key) {
  const auto text = arguments.get(std::string(key.name));
  if (!text) return std::nullopt;
  harness::ParsedValue value;
  if (const Status status = parseValue(key, *text, value); !status.ok()) {
    throw UsageError(status.withContext(key.name).message());
  }
  return std::get<T>(value);
}

/// `names` must be in the order of the enumerators.
template <typename Enum>
std::optional<Enum> readEnum(const CommandArguments& arguments, std::string_view option,
                             const std::vector<std::string_view>& names) {
  const auto word =
      readOption<std::string>(arguments, {.name = option, .type = kWord, .words = names});
  if (!word) return std::nullopt;
  return static_cast<Enum>(std::ranges::find(names, *word) - names.begin());
}

void refuseBoth(const CommandArguments& arguments, const std::string& one,
                const std::string& other) {
  if (arguments.has(one) && arguments.has(other)) {
    throw UsageError(fmt::format("give {} or {}, not both", one, other));
  }
}

std::optional<CountRange> readSeeds(const CommandArguments& arguments) {
  refuseBoth(arguments, "--seed", "--seeds");
  if (const auto range = arguments.get("--seeds");
      range && range->find('-', 1) != std::string::npos) {
    throw UsageError("--seeds: write a range with two dots, as in 1..100");
  }
  const auto seeds = readOption<CountRange>(arguments, {.name = "--seeds", .type = kCount});
  if (!seeds) return readSeed(arguments);
  if (arguments.get("--seeds")->find("..") == std::string::npos) {
    throw UsageError(
        fmt::format("--seeds takes a range, as in 1..{0}; for one, --seed {0}", seeds->low));
  }
  if (seeds->high - seeds->low >= kMaxSeeds) {
    throw UsageError(fmt::format("--seeds: more than the limit of {} seeds", kMaxSeeds));
  }
  return seeds;
}

reports::Shard readShard(const CommandArguments& arguments) {
  const std::string shard = arguments.get("--shard").value_or("1/1");
  const std::optional<reports::Shard> parsed = reports::parseShard(shard);
  if (!parsed) {
    throw UsageError(
        fmt::format("--shard: {} is not I/N with I from 1 to N, such as 2/4", text::quote(shard)));
  }
  return *parsed;
}

std::size_t usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

campaign::IsolationOptions readIsolation(const CommandArguments& arguments) {
  refuseBoth(arguments, "--in-process", "--jobs");
  refuseBoth(arguments, "--in-process", "--timeout");
  refuseBoth(arguments, "--stop-at", "--timeout");
  const auto jobs = readOption<CountRange>(
      arguments,
      {.name = "--jobs", .type = kCount, .positive = true, .single = true, .max = kMaxJobs});
  const auto timeout = readOption<harness::DurationRange>(
      arguments, {.name = "--timeout", .type = kDuration, .positive = true, .single = true});
  campaign::IsolationOptions isolation{
      // A stop lasts as long as it likes, and prints on the command's own standard error.
      .in_process = arguments.has("--in-process") || arguments.has("--stop-at"),
      .jobs = jobs ? jobs->low : std::min(usableCores(), kMaxJobs)};
  if (timeout) isolation.time_limit = timeout->low;
  return isolation;
}

std::string executablePath() {
  std::error_code error;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) {
    throw UsageError("--launcher: cannot find this program's path in /proc");
  }
  // ssh passes its arguments to a shell and srun does not, so no quoting works for both.
  if (reports::shellQuote(path) != path) {
    throw UsageError(fmt::format(
        "--launcher: a shell would misread this program's path, {}; move it", text::quote(path)));
  }
  return path;
}

void refuseOptionsOfOtherModes(const CommandArguments& arguments, const RunSettings& settings) {
  using harness::RunMode;
  std::optional<RunMode> asked_mode = settings.mode;
  const bool has_library = arguments.has("--library") || arguments.has("--profile");
  if (const std::string_view option = live::liveOnlyOption(settings.live); !option.empty()) {
    if (!asked_mode && has_library) asked_mode = RunMode::kLive;
    if (asked_mode != RunMode::kLive) throw UsageError(fmt::format("{} needs --mode live", option));
  }
  if (arguments.has("--soft-gpu") && (asked_mode ? asked_mode == RunMode::kSim : !has_library))
    throw UsageError("--soft-gpu needs --mode live or --mode lockstep");
  if (arguments.has("--trace") && asked_mode == RunMode::kLive)
    throw UsageError("--trace follows the simulator or lockstep; for a live run, use --log debug");
}

live::LiveOptions readLiveOptions(const CommandArguments& arguments) {
  refuseBoth(arguments, "--netns", "--device");
  refuseBoth(arguments, "--netns", "--launcher");

  live::LiveOptions options{.devices = readDevices(arguments),
                            .netns = arguments.has("--netns"),
                            .soft_gpu = arguments.has("--soft-gpu"),
                            .launchers = arguments.all("--launcher"),
                            .build = versionLine(),
                            .stop = readStopPoint(arguments)};
  for (const std::string& launcher : options.launchers) {
    if (text::trim(launcher).empty())
      throw UsageError("--launcher needs a command, such as 'ssh HOST'");
    options.program = executablePath();
  }
  return options;
}

}  // namespace

std::vector<std::string> readDevices(const CommandArguments& arguments) {
  std::vector<std::string> devices;
  for (const std::string& list : arguments.all("--device")) {
    for (std::size_t at = 0; at <= list.size();) {
      const std::size_t end = std::min(list.find(',', at), list.size());
      const std::string name(text::trim(std::string_view(list).substr(at, end - at)));
      if (name.empty() || std::ranges::count(devices, name) > 0) {
        throw UsageError(fmt::format(
            "--device: {} does not name each device once, as in mlx5_0,mlx5_1", text::quote(list)));
      }
      devices.push_back(name);
      at = end + 1;
    }
  }
  return devices;
}

std::optional<lockstep::StopPoint> readStopPoint(const CommandArguments& arguments) {
  if (!arguments.has("--stop-at")) return std::nullopt;
  if (arguments.get("--stop-at") == "failure") return lockstep::StopPoint{};
  return lockstep::StopPoint{.time = readTime(arguments, "--stop-at")};
}

std::optional<std::uint64_t> readSeed(const CommandArguments& arguments) {
  const auto seed =
      readOption<CountRange>(arguments, {.name = "--seed", .type = kCount, .single = true});
  return seed ? std::optional(seed->low) : std::nullopt;
}

std::vector<OptionSpec> runOptions() {
  return {
      {"--mode", "sim|live|lockstep",
       "Run in the simulator, live with a process per node, or with those processes in lockstep. "
       "Default: sim, or lockstep for a library."},
      {"--device", "NAME,...", "Live: use these real RDMA devices instead of the software device.",
       true},
      {"--netns", "",
       "Live: give each node a network namespace, and inject link faults in the kernel."},
      {"--soft-gpu", "", "Live or lockstep: use software CUDA instead of a GPU."},
      {"--launcher", "COMMAND",
       "Live: start nodes through this command, such as 'ssh HOST'. Several are used round-robin.",
       true},
      {"--seed", "N", "Run this seed. Default: the scenario's own."},
      {"--seeds", "A..B", "Run each of these seeds."},
      libraryOption(),
      profileOption(),
      tagOption(),
      setOption(),
      {"--promises-only", "",
       "Report an unmet expectation as not judged, for a scenario that --set has changed."},
      {"--known", "FILE", "Fail only on a breach that this file of known failures does not list."},
      {"--record", "", "Add the new breaches to the --known file, and remove those that are gone."},
      {"--jobs", "N", "The number of parallel runs. Default: one per core."},
      {"--shard", "I/N", "Run only the Ith of every N runs, counted from 1."},
      {"--out", "DIR", "Where to write results.json. Default: out."},
      {"--leg", "NAME",
       "The report column for these runs. Default: the sanitizer's name, or plain."},
      {"--timeout", "TIME",
       fmt::format(
           "Stop a run after this CPU time, or wall time if it is live. Default: {}, plus 20 "
           "times the duration outside the simulator.",
           text::formatDuration(campaign::IsolationOptions().time_limit))},
      {"--in-process", "", "Run in this process instead of a child, for a debugger or a profiler."},
      {"--stop-at", "TIME|failure",
       "Lockstep: wait for gdb at this time of the scenario, or at a crash or hang."},
      {"--log", "LEVEL", "Print one run's faults and engine logs: debug, info, warning or error."},
      {"--trace", "FILE", "Write what feeds one run's trace_hash to this file, one event a line."},
  };
}

std::vector<OptionSpec> runOptions(std::initializer_list<std::string_view> names) {
  std::vector<OptionSpec> options = runOptions();
  std::erase_if(options,
                [names](const OptionSpec& o) { return std::ranges::count(names, o.name) == 0; });
  return options;
}

std::optional<Duration> readTime(const CommandArguments& arguments, std::string_view option) {
  const auto time = readOption<harness::DurationRange>(
      arguments, {.name = option, .type = kDuration, .single = true});
  return time ? std::optional(time->low) : std::nullopt;
}

std::optional<std::uint64_t> readCount(const CommandArguments& arguments, std::string_view option) {
  const auto count = readOption<CountRange>(
      arguments, {.name = option, .type = kCount, .positive = true, .single = true});
  return count ? std::optional(count->low) : std::nullopt;
}

std::string reasonToSkip(const harness::Scenario& scenario, const RunSettings& settings) {
  return live::reasonToSkip(settings.modeOf(scenario), scenario, settings.live);
}

std::vector<std::string> replayOptions(const CommandArguments& arguments, harness::RunMode mode) {
  std::vector<std::string> words;
  // Triage tells by "--mode live" that a replay need not fail every time.
  if (mode != harness::RunMode::kSim) words = {"--mode", std::string(toString(mode))};
  for (const char* name :
       {"--device", "--launcher", "--library", "--profile", "--set", "--timeout"}) {
    for (const std::string& value : arguments.all(name)) words.insert(words.end(), {name, value});
  }
  for (const char* name : {"--netns", "--soft-gpu", "--promises-only"}) {
    if (arguments.has(name)) words.emplace_back(name);
  }
  campaign::redactTokens(words);
  return words;
}

reports::CampaignResults resultsHeader(const RunSettings& settings,
                                       std::vector<reports::ScenarioInfo> scenarios) {
  const reports::Shard shard = settings.shard;
  return {.build = {kBuildInfo.commit, kBuildInfo.sanitizer, settings.leg},
          .shard = shard.count > 1 ? fmt::format("{}/{}", shard.index, shard.count) : "",
          .scenarios = std::move(scenarios)};
}

RunSettings readRunSettings(const CommandArguments& arguments) {
  RunSettings settings{
      .seeds = readSeeds(arguments),
      .shard = readShard(arguments),
      .isolation = readIsolation(arguments),
      .has_time_limit = arguments.has("--timeout"),
      .log = readEnum<LogLevel>(arguments, "--log", {"debug", "info", "warning", "error"}),
      .trace = arguments.get("--trace")};
  settings.mode = readEnum<harness::RunMode>(arguments, "--mode", {"sim", "live", "lockstep"});
  settings.live = readLiveOptions(arguments);
  refuseOptionsOfOtherModes(arguments, settings);
  settings.out = arguments.get("--out").value_or(settings.out);
  settings.leg = arguments.get("--leg").value_or("");
  return settings;
}

}  // namespace moonquake::cli
