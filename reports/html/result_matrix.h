// The report's matrix, which sums up the runs of each scenario in each leg.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

struct MatrixCell {
  std::string scenario;
  std::string leg;
  std::array<std::uint64_t, 4> verdicts{};        ///< Run counts, indexed by Verdict.
  std::map<std::string, std::uint64_t> promises;  ///< Failed runs, counted by `promiseOf`.
  RunStats stats;  ///< Sums over the runs, except that the stall is the longest.
};

/// A run, and the index of its cell.
struct MatrixRun {
  const RunResult* run = nullptr;
  std::size_t cell = 0;
};

struct ResultMatrix {
  std::vector<MatrixCell> cells;
  /// The most informative runs come first: the first failure of each cell and promise, then the
  /// second of each, and so on. Inconclusive runs, passes and skips follow, each ordered in the
  /// same way.
  std::vector<MatrixRun> runs;
};

/// The result points into `merged`.
ResultMatrix buildMatrix(const CampaignResults& merged);

}  // namespace moonquake::reports
