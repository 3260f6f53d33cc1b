// Writes a campaign's results.json. SIGKILL leaves no time to save, so the file is checkpointed as
// runs end, using a small fraction of the wall time.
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

namespace moonquake::campaign {

class ResultsCheckpointer {
 public:
  /// `header` has no runs. `planned`, the number of runs, decides how many of them keep their
  /// timelines.
  ResultsCheckpointer(const std::string& folder, reports::CampaignResults header,
                      std::uint64_t planned)
      : header_(std::move(header)), writer_(folder), folder_lock_(folder), detail_(planned) {}

  const std::string& path() const { return writer_.path(); }
  /// Drops unneeded detail in the process that executed the run, so that it has less to send back.
  void trim(reports::RunResult& run) const { detail_.applyEarly(run); }
  void add(reports::RunResult run);

  /// Saves if there are new runs and a checkpoint is due. `out_of_order` returns
  /// `out_of_order_count` runs that have ended but have not been added yet.
  void checkpoint(std::uint64_t out_of_order_count = 0,
                  const std::function<std::vector<reports::RunResult>()>& out_of_order = nullptr);
  void close(bool interrupted);

 private:
  reports::CampaignResults header_;
  reports::ResultsWriter writer_;
  OutputFolderLock folder_lock_;
  reports::RunDetailFilter detail_;
  std::uint64_t added_ = 0;
  /// The number of runs last saved. It starts empty, so that the first checkpoint always replaces
  /// an earlier campaign's file.
  std::optional<std::uint64_t> saved_;
  std::chrono::steady_clock::time_point next_save_;
};

}  // namespace moonquake::campaign
