// A command that is refused, interrupted or killed has not judged what it was asked to. An earlier
// command's files must not be mistaken for its results, and its folder must not pass by being
// empty.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::cli {

/// Invalidates the stale files in a command's output folders. It replaces them with the results of
/// a campaign that was interrupted before its first run, and leaves no report that says otherwise.
/// A file that Moonquake did not write is left alone.
class StaleResultsInvalidator {
 public:
  /// Notes the folders that the command line would write to. The command line need not be valid.
  /// `words` excludes the program's name.
  StaleResultsInvalidator(std::span<const std::string_view> words,
                          std::span<const std::string_view> commands);

  /// Call this before a campaign or a benchmark starts, since it may die at any time. Throws
  /// std::runtime_error if another campaign has locked the folder, or if a stale file cannot be
  /// replaced.
  void invalidateBeforeStart();

  /// Call this when the command ends with kExitBadInput. It invalidates the files unless
  /// `invalidateBeforeStart` already did. It prints any error, and does not throw.
  void invalidateAfterBadInput();

 private:
  enum class CommandKind : std::uint8_t { kNone, kCampaign, kReport, kUnknown };

  struct OutputFolder {
    std::string path;
    /// Taken at start-up. It is all zero if there was no results.json.
    struct stat results_stat{};
  };

  void invalidate(const OutputFolder& folder) const;
  void invalidateCampaignFolder(const std::string& folder) const;
  void invalidateOtherFolder(const OutputFolder& folder) const;

  CommandKind command_kind_ = CommandKind::kNone;
  std::vector<OutputFolder> folders_;
  std::vector<std::string> operands_;
  reports::CampaignResults unfinished_;
};

}  // namespace moonquake::cli
