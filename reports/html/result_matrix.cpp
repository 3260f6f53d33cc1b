#include "reports/html/result_matrix.h"

#include <algorithm>
#include <utility>

#include "reports/merge/run_detail.h"

namespace moonquake::reports {
namespace {

int displayPriority(Verdict verdict) {
  constexpr std::array kOrder = {Verdict::kFail, Verdict::kInconclusive, Verdict::kPass,
                                 Verdict::kSkipped};
  return static_cast<int>(std::ranges::find(kOrder, verdict) - kOrder.begin());
}

void add(RunStats& sums, const RunStats& stats) {
  sums.submitted += stats.submitted;
  sums.completed += stats.completed;
  sums.failed += stats.failed;
  sums.bytes += stats.bytes;
  sums.failovers += stats.failovers;
  sums.stall_seconds = std::max(sums.stall_seconds, stats.stall_seconds);
}

}  // namespace

ResultMatrix buildMatrix(const CampaignResults& merged) {
  ResultMatrix matrix;
  std::multimap<std::pair<int, std::uint64_t>, MatrixRun> ranked;
  for (const RunResult& run : merged.runs) {
    const std::string leg = legOf(run.build);
    if (matrix.cells.empty() || matrix.cells.back().scenario != run.scenario ||
        matrix.cells.back().leg != leg) {
      matrix.cells.push_back({run.scenario, leg});
    }
    MatrixCell& cell = matrix.cells.back();
    add(cell.stats, run.stats);
    std::uint64_t nth = ++cell.verdicts[static_cast<std::size_t>(run.verdict)];
    if (run.verdict == Verdict::kFail) nth = ++cell.promises[promiseOf(run)];
    ranked.emplace(std::pair(displayPriority(run.verdict), nth),
                   MatrixRun{&run, matrix.cells.size() - 1});
  }
  for (const auto& [rank, matrix_run] : ranked) matrix.runs.push_back(matrix_run);
  return matrix;
}

}  // namespace moonquake::reports
