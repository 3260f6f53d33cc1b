#include "reports/merge/merge.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>
#include <utility>

#include "reports/merge/missing_shards.h"
#include "reports/merge/run_detail.h"
#include "reports/results/json.h"

namespace moonquake::reports {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> resultsUnder(const std::string& folder, const fs::path& out) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string name = entry->path().filename();
    std::error_code absent;
    if (fs::equivalent(*entry, out, absent)) {
      if (fs::exists(out / "results.json") && !fs::exists(out / "junit.xml")) {
        throw ResultsError(out.native() +
                           " holds results of its own; give the report a new folder");
      }
      entry.disable_recursion_pending();
    } else if (name.starts_with("results") && name.ends_with(".json") && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

/// It includes the outcome, so that a repeat that ended otherwise is never hidden.
auto identityOf(const Run& run) {
  std::vector<std::string> messages;
  messages.reserve(run.violations.size());
  for (const Violation& violation : run.violations) messages.push_back(violation.message);
  return std::tuple(run.scenario, legOf(run.build), run.seed, run.mode, run.build.commit,
                    run.build.sanitizer, run.file, run.replay, run.verdict, run.trace_hash,
                    std::move(messages));
}

void keepIfSame(std::string& common, const std::string& other) {
  if (common != other) common.clear();
}

Results headOf(const std::vector<Results>& parts, std::uint64_t shards) {
  Results head;
  if (!parts.empty()) head.build = parts[0].build;
  if (!parts.empty() && shards == 0) head.shard = parts[0].shard;
  std::map<std::string, ScenarioInfo> scenarios;
  for (const Results& part : parts) {
    keepIfSame(head.build.commit, part.build.commit);
    keepIfSame(head.build.sanitizer, part.build.sanitizer);
    keepIfSame(head.build.leg, part.build.leg);
    keepIfSame(head.shard, part.shard);
    for (const ScenarioInfo& scenario : part.scenarios) scenarios.emplace(scenario.name, scenario);
  }
  head.missing = missingFrom(parts, shards);
  // One shard by itself says what it is, and claims to be no more.
  if (!head.shard.empty()) {
    std::erase_if(head.missing, [](const MissingShard& missing) { return !missing.partial; });
  }
  head.interrupted = !head.missing.empty();
  for (auto& [name, scenario] : scenarios) head.scenarios.push_back(std::move(scenario));
  return head;
}

}  // namespace

std::vector<std::string> findResults(const std::string& path, const std::string& out) {
  std::error_code ignored;  // Reading the file gives a better message.
  return fs::is_directory(path, ignored) ? resultsUnder(path, out) : std::vector{path};
}

Results merge(std::vector<Results> parts, std::uint64_t shards) {
  std::map<decltype(identityOf(Run())), Run*> runs;
  for (Results& part : parts) {
    for (Run& run : part.runs) {
      run.build = buildOf(part, run);
      run.build.leg = legOf(run.build);
      Run*& kept = runs[identityOf(run)];
      if (kept == nullptr || (hasDetail(run) && kept->timeline == Timeline())) kept = &run;
    }
  }
  Results merged = headOf(parts, shards);
  merged.runs.reserve(runs.size());
  DetailFilter filter(runs.size());
  for (const auto& [identity, run] : runs) filter.apply(merged.runs.emplace_back(std::move(*run)));
  return merged;
}

}  // namespace moonquake::reports
