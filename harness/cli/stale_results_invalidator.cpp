#include "harness/cli/stale_results_invalidator.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <filesystem>
#include <fstream>
#include <tuple>
#include <utility>

#include "engine/util/text/suggest.h"
#include "harness/campaign/console.h"
#include "harness/campaign/output_folder_lock.h"
#include "harness/cli/build_info.h"
#include "harness/cli/run_options.h"
#include "reports/html/html.h"
#include "reports/junit/junit.h"
#include "reports/merge/merge.h"
#include "reports/results/benchmarks.h"
#include "reports/results/file.h"
#include "reports/results/results.h"

namespace moonquake::cli {
namespace {

namespace fs = std::filesystem;

using Words = std::span<const std::string_view>;

std::string resultsPath(const std::string& folder) { return fs::path(folder) / "results.json"; }
std::string junitPath(const std::string& folder) { return fs::path(folder) / "junit.xml"; }
std::string pagePath(const std::string& folder) { return fs::path(folder) / "index.html"; }

struct stat statOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) status = {};
  return status;
}

auto fileIdentity(const struct stat& status) {
  return std::tuple(status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// Removes each use of the option from `words`, and returns its values.
std::vector<std::string> takeValues(std::vector<std::string>& words, const std::string& option) {
  std::vector<std::string> values;
  std::vector<std::string> others;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == option && i + 1 < words.size()) {
      values.push_back(words[++i]);
    } else if (words[i].starts_with(option + "=")) {
      values.push_back(words[i].substr(option.size() + 1));
    } else {
      others.push_back(words[i]);
    }
  }
  words = std::move(others);
  return values;
}

/// Returns the subcommand that the user meant, even if it is misspelt or follows an option. The
/// result is empty if there is none.
std::string_view intendedCommand(const std::vector<std::string>& words, Words commands) {
  for (const std::string& word : words) {
    if (const auto found = std::ranges::find(commands, word); found != commands.end())
      return *found;
    if (&word != words.data() || word.starts_with('-')) continue;
    if (const auto nearest = text::nearestWord(word, commands)) return *nearest;
  }
  return {};
}

/// Returns an empty string unless the path is a regular file, since reading a pipe would block.
std::string startOfFile(const std::string& path) {
  if (!S_ISREG(statOf(path).st_mode)) return {};
  std::string start(2048, '\0');
  std::ifstream file(path);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return start;
}

bool isOurJunit(const std::string& path) {
  return startOfFile(path).starts_with("<?xml version=\"1.0\"?>\n<testsuites name=\"moonquake\" ");
}

bool isOurPage(const std::string& path) {
  return startOfFile(path).find("\n<title>Moonquake report</title>\n") != std::string::npos;
}

bool isOurResults(const std::string& path) {
  const std::string start = startOfFile(path);
  if (start.empty()) return false;
  // A large file takes seconds to parse, so one that still begins as we write it is not parsed.
  if (start.starts_with(R"({"version":1,"build":{"commit":")") &&
      start.find(R"(","sanitizer":")") != std::string::npos) {
    return true;
  }
  try {
    if (!reports::readBenchmarks(path)) reports::readResults(path);
    return true;
  } catch (const reports::ResultsError&) {
    return false;
  }
}

bool hasFailedRun(const std::string& path) {
  if (startOfFile(path).empty()) return false;
  try {
    return std::ranges::count(reports::readResults(path).runs, reports::Verdict::kFail,
                              &reports::RunResult::verdict) > 0;
  } catch (const reports::ResultsError&) {
    return false;
  }
}

/// If the text cannot be written, this leaves an empty file, which no reader takes for a pass.
void replaceOrEmpty(const std::string& path, std::string_view text) {
  // A file size limit must not kill the process while the stale file is still there.
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  std::exception_ptr failure;
  try {
    reports::replaceFile(path, text);
  } catch (const reports::ResultsError&) {
    failure = std::current_exception();
  }
  std::signal(SIGXFSZ, handler);
  if (!failure) return;
  // The file is unlinked first, so that another hard link to it keeps its content.
  unlink(path.c_str());
  std::ofstream(path).close();
  if (statOf(path).st_size > 0) std::rethrow_exception(failure);
}

void removeReport(const std::string& folder) {
  if (isOurJunit(junitPath(folder))) fs::remove(junitPath(folder));
  if (isOurPage(pagePath(folder))) fs::remove(pagePath(folder));
}

}  // namespace

StaleResultsInvalidator::StaleResultsInvalidator(Words words, Words commands)
    : operands_(words.begin(), std::ranges::find(words, "--")),
      unfinished_{.build = {kBuildInfo.commit, kBuildInfo.sanitizer}, .interrupted = true} {
  std::vector<std::string> folders = takeValues(operands_, "--out");
  for (const std::string& leg : takeValues(operands_, "--leg")) unfinished_.build.leg = leg;
  for (const std::string& shard : takeValues(operands_, "--shard")) {
    if (reports::parseShard(shard).value_or(reports::Shard()).count > 1) unfinished_.shard = shard;
  }
  const std::string_view command = intendedCommand(operands_, commands);
  const bool explores = command == "explore" && std::ranges::count(operands_, "--print") == 0;
  const bool campaign = command == "run" || command == "sweep" || explores;
  operands_.insert(operands_.end(), std::ranges::find(words, "--"), words.end());
  if (campaign && folders.empty()) folders.push_back(RunSettings().out);

  if (campaign || (command == "bench" && !folders.empty())) {
    command_kind_ = CommandKind::kCampaign;
  } else if (command == "report") {
    command_kind_ = CommandKind::kReport;
  } else if (command.empty() && !folders.empty()) {
    command_kind_ = CommandKind::kUnknown;
  } else {
    return;
  }
  for (const std::string& folder : folders) {
    if (!folder.empty()) folders_.push_back({folder, statOf(resultsPath(folder))});
  }
}

void StaleResultsInvalidator::invalidateBeforeStart() {
  if (command_kind_ != CommandKind::kCampaign) return;
  for (const OutputFolder& folder : std::exchange(folders_, {})) invalidate(folder);
}

void StaleResultsInvalidator::invalidateAfterBadInput() {
  for (const OutputFolder& folder : std::exchange(folders_, {})) {
    try {
      invalidate(folder);
    } catch (const std::exception& error) {
      campaign::print(stderr, fmt::format("moonquake: {} is not this command's: {}\n",
                                          resultsPath(folder.path), error.what()));
    }
  }
  // Triage recognises the log of a refused command by this line.
  if (command_kind_ != CommandKind::kNone)
    campaign::print(stderr, "moonquake: the command did not finish\n");
}

void StaleResultsInvalidator::invalidate(const OutputFolder& folder) const {
  // The command itself reports a folder that cannot be created.
  std::error_code ignored;
  if (command_kind_ == CommandKind::kCampaign) fs::create_directories(folder.path, ignored);
  if (!fs::is_directory(folder.path, ignored)) return;
  const campaign::OutputFolderLock lock(folder.path);
  if (command_kind_ == CommandKind::kCampaign) return invalidateCampaignFolder(folder.path);
  invalidateOtherFolder(folder);
}

void StaleResultsInvalidator::invalidateCampaignFolder(const std::string& folder) const {
  // A file marked as interrupted keeps a merged report from passing, which a missing file would
  // not.
  const std::string path = resultsPath(folder);
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored)) || isOurResults(path)) {
    replaceOrEmpty(path, reports::toJson(unfinished_) + "\n");
  }
  removeReport(folder);
}

void StaleResultsInvalidator::invalidateOtherFolder(const OutputFolder& folder) const {
  const std::string path = resultsPath(folder.path);
  if (fileIdentity(statOf(path)) != fileIdentity(folder.results_stat)) return;
  // Results with a failure cannot be mistaken for a pass, and their inputs may be gone, so they are
  // kept.
  if (hasFailedRun(path)) return;

  const bool is_input = std::ranges::any_of(operands_, [&](const std::string& operand) {
    std::error_code absent;
    return fs::equivalent(operand, folder.path, absent) || fs::equivalent(operand, path, absent);
  });
  const bool is_report_folder = isOurJunit(junitPath(folder.path));
  if (!is_input && (is_report_folder || command_kind_ == CommandKind::kUnknown) &&
      isOurResults(path)) {
    replaceOrEmpty(path, reports::toJson(unfinished_) + "\n");
  }
  // These files are rewritten and not removed, since junit.xml is what distinguishes a report's
  // folder from a campaign's.
  const reports::CampaignResults merged = reports::merge({unfinished_}, 0);
  if (is_report_folder) replaceOrEmpty(junitPath(folder.path), reports::toJunit(merged));
  if (isOurPage(pagePath(folder.path)))
    replaceOrEmpty(pagePath(folder.path), reports::toHtml(merged));
}

}  // namespace moonquake::cli
