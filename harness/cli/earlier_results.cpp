#include "harness/cli/earlier_results.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <optional>
#include <tuple>

#include "harness/campaign/console.h"
#include "harness/campaign/folder_claim.h"
#include "harness/cli/build_info.h"
#include "harness/cli/run_options.h"
#include "reports/results/benchmarks.h"
#include "reports/results/file.h"
#include "reports/results/replace.h"

namespace moonquake::cli {
namespace {

using Words = std::span<const std::string_view>;

std::string resultsIn(const std::string& folder) {
  return std::filesystem::path(folder) / "results.json";
}

auto identityOf(const struct stat& status) {
  return std::tuple(status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// Sorts the words after the subcommand into the values of --out, and the rest.
void sortWords(Words words, std::vector<std::string>& folders, std::vector<std::string>& others) {
  constexpr std::string_view kJoined = "--out=";
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i] == "--out" && i + 1 < words.size()) {
      folders.emplace_back(words[++i]);
    } else if (words[i].starts_with(kJoined)) {
      folders.emplace_back(words[i].substr(kJoined.size()));
    } else {
      others.emplace_back(words[i]);
    }
  }
}

/// Whether its results are an earlier report's, and none of this one's inputs.
bool holdsAReport(const std::string& folder, const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::error_code absent;
  return fs::exists(fs::path(folder) / "junit.xml", absent) &&
         std::ranges::none_of(inputs, [&](const std::string& input) {
           return fs::equivalent(input, folder, absent) ||
                  fs::equivalent(input, resultsIn(folder), absent);
         });
}

/// Nothing if the file holds neither runs nor benchmarks. Of benchmarks, only the build.
std::optional<reports::Results> readEarlier(const std::string& path) {
  try {
    if (const auto benchmarks = reports::readBenchmarks(path)) {
      return reports::Results{.build = benchmarks->build};
    }
    return reports::readResults(path);
  } catch (const reports::ResultsError&) {
    return std::nullopt;
  }
}

}  // namespace

EarlierResults::EarlierResults(Words words) {
  if (words.empty()) return;
  std::vector<std::string> folders;
  std::vector<std::string> others;
  sortWords(words, folders, others);
  const std::string_view command = words.front();
  const bool explores = command == "explore" && std::ranges::count(others, "--print") == 0;
  const bool campaign = command == "run" || command == "sweep" || explores;
  of_report_ = command == "report";
  if (!campaign && !of_report_ && command != "bench") return;
  if (campaign && folders.empty()) folders.push_back(RunSettings().out);

  for (const std::string& folder : folders) {
    File file{folder};
    if (folder.empty() || (of_report_ && !holdsAReport(folder, others))) continue;
    if (stat(resultsIn(folder).c_str(), &file.status) != 0) continue;
    if (S_ISREG(file.status.st_mode)) files_.push_back(file);
  }
}

void EarlierResults::withdraw() const {
  for (const File& file : files_) {
    try {
      withdraw(file);
    } catch (const std::exception& error) {
      print(stderr, fmt::format("moonquake: {} is not this command's: {}\n", resultsIn(file.folder),
                                error.what()));
    }
  }
}

void EarlierResults::withdraw(const File& file) const {
  const std::string path = resultsIn(file.folder);
  const FolderClaim claim(file.folder);
  struct stat now{};
  if (stat(path.c_str(), &now) != 0 || identityOf(now) != identityOf(file.status)) return;
  const std::optional<reports::Results> earlier = readEarlier(path);
  if (!earlier) return;
  // Nobody will call that one green, and its inputs may be gone.
  const auto failures =
      std::ranges::count(earlier->runs, reports::Verdict::kFail, &reports::Run::verdict);
  if (of_report_ && failures > 0) return;

  // A file that says so stays red when it is merged with others, which a missing one would not.
  const reports::Results none{
      .build = {kBuildInfo.commit, kBuildInfo.sanitizer, earlier->build.leg},
      .shard = earlier->shard,
      .interrupted = true};
  try {
    reports::replaceFile(path, reports::toJson(none) + "\n");
  } catch (const reports::ResultsError&) {
    // The disk may be full, or the folder read-only.
    if (truncate(path.c_str(), 0) != 0 && unlink(path.c_str()) != 0) throw;
  }
}

}  // namespace moonquake::cli
