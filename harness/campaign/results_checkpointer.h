// A campaign's results.json. SIGKILL leaves no time to save, so it is kept up as runs end, in a
// small share of the time.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/campaign/output_folder_lock.h"
#include "reports/merge/run_detail.h"
#include "reports/results/file.h"

namespace moonquake::cli {

class Ledger {
 public:
  /// `head` has no runs. `planned` decides how many keep their timelines.
  Ledger(const std::string& folder, reports::Results head, std::uint64_t planned)
      : head_(std::move(head)), writer_(folder), claim_(folder), detail_(planned) {}

  const std::string& path() const { return writer_.path(); }
  /// For the process that made the run, so that it hands less back.
  void trim(reports::Run& run) const { detail_.applyEarly(run); }
  void add(reports::Run run);

  /// Saves if anything is new and it is time to. `early` gives that many runs not yet added.
  void keepUp(std::uint64_t early_count = 0,
              const std::function<std::vector<reports::Run>()>& early = nullptr);
  void close(bool interrupted);

 private:
  reports::Results head_;
  reports::ResultsWriter writer_;
  FolderClaim claim_;
  reports::DetailFilter detail_;
  std::uint64_t added_ = 0;
  /// None at first, so that an earlier campaign's file does not stand for this one's.
  std::optional<std::uint64_t> saved_;
  std::chrono::steady_clock::time_point next_save_;
};

}  // namespace moonquake::cli
