// The matrix: the runs of each scenario in each leg, summed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reports/results/results.h"

namespace moonquake::reports {

struct Cell {
  std::string scenario;
  std::string leg;
  std::array<std::uint64_t, 4> verdicts{};        ///< By Verdict.
  std::map<std::string, std::uint64_t> promises;  ///< Failed runs, by `promiseOf`.
  Stats stats;                                    ///< Sums, and the longest stall.
};

struct PlacedRun {
  const Run* run = nullptr;
  std::size_t cell = 0;
};

struct Matrix {
  std::vector<Cell> cells;
  /// The most telling first: the first failure of each cell and promise, then the second of each,
  /// and so on; then inconclusive runs, passes and skips, each in the same way.
  std::vector<PlacedRun> runs;
};

/// It points into `merged`.
Matrix matrixOf(const Results& merged);

}  // namespace moonquake::reports
