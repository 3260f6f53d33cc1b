#include "harness/cli/stale_results_guard.h"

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
#include "reports/results/replace.h"
#include "reports/results/shard.h"

namespace moonquake::cli {
namespace {

namespace fs = std::filesystem;

using Words = std::span<const std::string_view>;

std::string resultsIn(const std::string& folder) { return fs::path(folder) / "results.json"; }
std::string junitIn(const std::string& folder) { return fs::path(folder) / "junit.xml"; }
std::string pageIn(const std::string& folder) { return fs::path(folder) / "index.html"; }

struct stat statusOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) status = {};
  return status;
}

auto identityOf(const struct stat& status) {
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

/// The command that was meant, though it is misspelt or comes after an option. Empty if none.
std::string_view commandMeant(const std::vector<std::string>& words, Words commands) {
  for (const std::string& word : words) {
    if (const auto found = std::ranges::find(commands, word); found != commands.end())
      return *found;
    if (&word != words.data() || word.starts_with('-')) continue;
    if (const auto nearest = text::nearestWord(word, commands)) return *nearest;
  }
  return {};
}

/// Empty unless it is a regular file, since a pipe would block.
std::string startOfFile(const std::string& path) {
  if (!S_ISREG(statusOf(path).st_mode)) return {};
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
  // A large file takes seconds to read, so one that no other tool has rewritten is not read.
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

bool holdsAFailure(const std::string& path) {
  if (startOfFile(path).empty()) return false;
  try {
    return std::ranges::count(reports::readResults(path).runs, reports::Verdict::kFail,
                              &reports::Run::verdict) > 0;
  } catch (const reports::ResultsError&) {
    return false;
  }
}

/// Where the text cannot be written, it leaves an empty file, which no reader takes for a pass.
void replaceOrEmpty(const std::string& path, std::string_view text) {
  // A limit on the size of files must not end the process while the earlier file is still there.
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  std::exception_ptr failure;
  try {
    reports::replaceFile(path, text);
  } catch (const reports::ResultsError&) {
    failure = std::current_exception();
  }
  std::signal(SIGXFSZ, handler);
  if (!failure) return;
  // It is unlinked first, so that another link to it keeps its content.
  unlink(path.c_str());
  std::ofstream(path).close();
  if (statusOf(path).st_size > 0) std::rethrow_exception(failure);
}

void removeReport(const std::string& folder) {
  if (isOurJunit(junitIn(folder))) fs::remove(junitIn(folder));
  if (isOurPage(pageIn(folder))) fs::remove(pageIn(folder));
}

}  // namespace

EarlierResults::EarlierResults(Words words, Words commands)
    : operands_(words.begin(), std::ranges::find(words, "--")),
      unfinished_{.build = {kBuildInfo.commit, kBuildInfo.sanitizer}, .interrupted = true} {
  std::vector<std::string> folders = takeValues(operands_, "--out");
  for (const std::string& leg : takeValues(operands_, "--leg")) unfinished_.build.leg = leg;
  for (const std::string& shard : takeValues(operands_, "--shard")) {
    if (reports::parseShard(shard).value_or(reports::Shard()).count > 1) unfinished_.shard = shard;
  }
  const std::string_view command = commandMeant(operands_, commands);
  const bool explores = command == "explore" && std::ranges::count(operands_, "--print") == 0;
  const bool campaign = command == "run" || command == "sweep" || explores;
  operands_.insert(operands_.end(), std::ranges::find(words, "--"), words.end());
  if (campaign && folders.empty()) folders.push_back(RunSettings().out);

  if (campaign || (command == "bench" && !folders.empty())) {
    writer_ = Writer::kCampaign;
  } else if (command == "report") {
    writer_ = Writer::kReport;
  } else if (command.empty() && !folders.empty()) {
    writer_ = Writer::kUnknown;
  } else {
    return;
  }
  for (const std::string& folder : folders) {
    if (!folder.empty()) folders_.push_back({folder, statusOf(resultsIn(folder))});
  }
}

void EarlierResults::begin() {
  if (writer_ != Writer::kCampaign) return;
  for (const Folder& folder : std::exchange(folders_, {})) withdraw(folder);
}

void EarlierResults::refuse() {
  for (const Folder& folder : std::exchange(folders_, {})) {
    try {
      withdraw(folder);
    } catch (const std::exception& error) {
      print(stderr, fmt::format("moonquake: {} is not this command's: {}\n", resultsIn(folder.path),
                                error.what()));
    }
  }
  // Triage knows the log of such a command by this line.
  if (writer_ != Writer::kNone) print(stderr, "moonquake: the command did not finish\n");
}

void EarlierResults::withdraw(const Folder& folder) const {
  // The command itself reports a folder that cannot be made.
  std::error_code ignored;
  if (writer_ == Writer::kCampaign) fs::create_directories(folder.path, ignored);
  if (!fs::is_directory(folder.path, ignored)) return;
  const FolderClaim claim(folder.path);
  if (writer_ == Writer::kCampaign) return withdrawCampaign(folder.path);
  withdrawOther(folder);
}

void EarlierResults::withdrawCampaign(const std::string& folder) const {
  // A file that says so stays red when it is merged with others, which a missing one would not.
  const std::string path = resultsIn(folder);
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored)) || isOurResults(path)) {
    replaceOrEmpty(path, reports::toJson(unfinished_) + "\n");
  }
  removeReport(folder);
}

void EarlierResults::withdrawOther(const Folder& folder) const {
  const std::string path = resultsIn(folder.path);
  if (identityOf(statusOf(path)) != identityOf(folder.results)) return;
  // Nobody will call that one green, and its inputs may be gone.
  if (holdsAFailure(path)) return;

  const bool is_input = std::ranges::any_of(operands_, [&](const std::string& operand) {
    std::error_code absent;
    return fs::equivalent(operand, folder.path, absent) || fs::equivalent(operand, path, absent);
  });
  const bool of_report = isOurJunit(junitIn(folder.path));
  if (!is_input && (of_report || writer_ == Writer::kUnknown) && isOurResults(path)) {
    replaceOrEmpty(path, reports::toJson(unfinished_) + "\n");
  }
  // These are kept, since junit.xml is what tells a report's folder from a campaign's.
  const reports::Results merged = reports::merge({unfinished_}, 0);
  if (of_report) replaceOrEmpty(junitIn(folder.path), reports::toJunit(merged));
  if (isOurPage(pageIn(folder.path))) replaceOrEmpty(pageIn(folder.path), reports::toHtml(merged));
}

}  // namespace moonquake::cli
