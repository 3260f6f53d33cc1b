#include "reports/html/result_matrix.h"

#include <algorithm>
#include <utility>

#include "reports/merge/run_detail.h"

namespace moonquake::reports {
namespace {

int urgencyOf(Verdict verdict) {
  constexpr std::array kOrder = {Verdict::kFail, Verdict::kInconclusive, Verdict::kPass,
                                 Verdict::kSkipped};
  return static_cast<int>(std::ranges::find(kOrder, verdict) - kOrder.begin());
}

void add(Stats& sums, const Stats& stats) {
  sums.submitted += stats.submitted;
  sums.completed += stats.completed;
  sums.failed += stats.failed;
  sums.bytes += stats.bytes;
  sums.failovers += stats.failovers;
  sums.stall_seconds = std::max(sums.stall_seconds, stats.stall_seconds);
}

}  // namespace

Matrix matrixOf(const Results& merged) {
  Matrix matrix;
  std::multimap<std::pair<int, std::uint64_t>, PlacedRun> ranked;
  for (const Run& run : merged.runs) {
    const std::string leg = legOf(run.build);
    if (matrix.cells.empty() || matrix.cells.back().scenario != run.scenario ||
        matrix.cells.back().leg != leg) {
      matrix.cells.push_back({run.scenario, leg});
    }
    Cell& cell = matrix.cells.back();
    add(cell.stats, run.stats);
    std::uint64_t turn = ++cell.verdicts[static_cast<std::size_t>(run.verdict)];
    if (run.verdict == Verdict::kFail) turn = ++cell.promises[promiseOf(run)];
    ranked.emplace(std::pair(urgencyOf(run.verdict), turn),
                   PlacedRun{&run, matrix.cells.size() - 1});
  }
  for (const auto& [rank, placed] : ranked) matrix.runs.push_back(placed);
  return matrix;
}

}  // namespace moonquake::reports
