// A command that is refused, ended or killed has not judged what it was asked to. The files of an
// earlier one must not be taken for its own, and its folder must not pass by being empty.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::cli {

/// To withdraw a folder's files is to leave the results of a campaign that was cut short before its
/// first run, and no report that says otherwise. A file that Moonquake did not write is left alone.
class EarlierResults {
 public:
  /// Notes the folders that the command line would write to. It need not be a valid one, and
  /// `words` leaves out the program's name.
  EarlierResults(std::span<const std::string_view> words,
                 std::span<const std::string_view> commands);

  /// Withdraws the files before a campaign or a benchmark starts, since it may die at any time.
  /// Throws std::runtime_error if another campaign has the folder, or an earlier file has to stay.
  void begin();

  /// For a command that ends with kExitBadInput. It withdraws the files unless `begin` did, reports
  /// what it cannot do, and throws nothing.
  void refuse();

 private:
  enum class Writer : std::uint8_t { kNone, kCampaign, kReport, kUnknown };

  struct Folder {
    std::string path;
    struct stat results{};  ///< At the start. All zero if there was no such file.
  };

  void withdraw(const Folder& folder) const;
  void withdrawCampaign(const std::string& folder) const;
  void withdrawOther(const Folder& folder) const;

  Writer writer_ = Writer::kNone;
  std::vector<Folder> folders_;
  std::vector<std::string> operands_;
  reports::Results unfinished_;
};

}  // namespace moonquake::cli
