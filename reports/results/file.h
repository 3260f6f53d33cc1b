// Reads and writes results.json and the report's other files. Every failure is a ResultsError that
// names the path and the cause.
#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "reports/results/json.h"
#include "reports/results/results.h"

namespace moonquake::reports {

/// Larger files are refused, since parsing holds the whole file in memory several times over.
inline constexpr std::size_t kMaxResultsBytes = 512 << 20;

CampaignResults readResults(const std::string& path);

/// Writes FOLDER/results.json, using memory that does not grow with the number of runs. Until
/// `finish` succeeds, an earlier file of that name stays as it was.
class ResultsWriter {
 public:
  /// Creates the folder and checks that it is writable, so construct it before the work starts.
  explicit ResultsWriter(const std::string& folder);

  const std::string& path() const { return path_; }

  void add(const RunResult& run);
  /// Writes the file from `header`, whose `runs` are empty, the runs that were added, and
  /// `extra_runs`, which are not remembered. It may be called again.
  void finish(const CampaignResults& header, std::span<const RunResult> extra_runs = {});

 private:
  std::string path_;
  /// It is unlinked, so a killed process leaves no file.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool_{nullptr, std::fclose};
  bool empty_ = true;
};

/// Replaces the file atomically, so that a reader sees either the old content or the new. A failure
/// leaves the old file as it was.
void replaceFile(const std::string& path, std::string_view text);

}  // namespace moonquake::reports
