#include "reports/merge/merge.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>
#include <utility>

#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/file_tree.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> resultsUnder(const std::string& folder, const fs::path& out) {
  std::vector<std::string> files = filesUnder(folder, [&out](const fs::path& path) {
    std::error_code absent;
    if (!fs::equivalent(path, out, absent)) return false;
    if (fs::exists(out / "results.json") && !fs::exists(out / "junit.xml")) {
      throw ResultsError(out.native() + " holds results of its own; give the report a new folder");
    }
    return true;
  });
  std::erase_if(files, [](const std::string& file) {
    const std::string name = fs::path(file).filename();
    return !name.starts_with("results") || !name.ends_with(".json");
  });
  return files;
}

/// The identity includes the outcome, so that a repeated run with a different outcome is never
/// hidden.
auto runIdentity(const RunResult& run) {
  std::vector<std::string> messages;
  messages.reserve(run.violations.size());
  for (const Violation& violation : run.violations) messages.push_back(violation.message);
  return std::tuple(run.scenario, legOf(run.build), run.seed, run.mode, run.build.commit,
                    run.build.sanitizer, run.file, run.replay, run.verdict, run.trace_hash,
                    std::move(messages));
}

void clearIfDifferent(std::string& common, const std::string& other) {
  if (common != other) common.clear();
}

CampaignResults mergeHeaders(const std::vector<CampaignResults>& parts, std::uint64_t shards) {
  CampaignResults header;
  if (!parts.empty()) header.build = parts[0].build;
  if (!parts.empty() && shards == 0) header.shard = parts[0].shard;
  std::map<std::string, ScenarioInfo> scenarios;
  for (const CampaignResults& part : parts) {
    clearIfDifferent(header.build.commit, part.build.commit);
    clearIfDifferent(header.build.sanitizer, part.build.sanitizer);
    clearIfDifferent(header.build.leg, part.build.leg);
    clearIfDifferent(header.shard, part.shard);
    for (const ScenarioInfo& scenario : part.scenarios) scenarios.emplace(scenario.name, scenario);
  }
  header.missing = findMissingShards(parts, shards);
  // A single shard is labelled as such, so the other shards do not count as missing.
  if (!header.shard.empty()) {
    std::erase_if(header.missing, [](const MissingShard& missing) { return !missing.partial; });
  }
  header.interrupted = !header.missing.empty();
  for (auto& [name, scenario] : scenarios) header.scenarios.push_back(std::move(scenario));
  return header;
}

}  // namespace

std::vector<std::string> findResults(const std::string& path, const std::string& out) {
  std::error_code ignored;  // Reading the file gives a better message.
  return fs::is_directory(path, ignored) ? resultsUnder(path, out) : std::vector{path};
}

CampaignResults merge(std::vector<CampaignResults> parts, std::uint64_t shards) {
  std::map<decltype(runIdentity(RunResult())), RunResult*> runs;
  for (CampaignResults& part : parts) {
    for (RunResult& run : part.runs) {
      run.build = buildOf(part, run);
      run.build.leg = legOf(run.build);
      RunResult*& kept = runs[runIdentity(run)];
      if (kept == nullptr || (hasDetail(run) && kept->timeline == Timeline())) kept = &run;
    }
  }
  CampaignResults merged = mergeHeaders(parts, shards);
  merged.runs.reserve(runs.size());
  RunDetailFilter filter(runs.size());
  for (const auto& [identity, run] : runs) filter.apply(merged.runs.emplace_back(std::move(*run)));
  return merged;
}

}  // namespace moonquake::reports
