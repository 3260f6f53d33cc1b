// results.json on disk. Every failure is a ResultsError that names the path and the cause.
#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>

#include "reports/results/json.h"
#include "reports/results/results.h"

namespace moonquake::reports {

/// The most that is read: the whole file is held in memory, several times over.
inline constexpr std::size_t kLargestResults = 512 << 20;

Results readResults(const std::string& path);

/// Writes FOLDER/results.json, in memory that does not grow with the runs. Until `finish` succeeds,
/// an earlier file of that name stays as it was.
class ResultsWriter {
 public:
  /// Makes the folder and proves that it can be written, so call it before the work.
  explicit ResultsWriter(const std::string& folder);

  const std::string& path() const { return path_; }

  void add(const Run& run);
  /// Writes `head`, whose `runs` are empty, with the runs that were added and, this time only, with
  /// `more`. It may be called again.
  void finish(const Results& head, std::span<const Run> more = {});

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  File openDraft() const;
  void writeDraft(const Results& head, std::span<const Run> more);
  void check(bool succeeded) const;

  std::string path_;
  std::string draft_path_;
  File spool_{nullptr, std::fclose};  ///< Has no name, so that a killed process leaves nothing.
  bool empty_ = true;
};

}  // namespace moonquake::reports
