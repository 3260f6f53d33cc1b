// What a campaign prints: each kind of trouble once in full, a line for each scenario, and a total.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "harness/campaign/promise_table.h"
#include "reports/results/results.h"

namespace moonquake::cli {

/// Runs by verdict.
class Tally {
 public:
  void add(reports::Verdict verdict) { ++counts_[static_cast<std::size_t>(verdict)]; }
  std::uint64_t operator[](reports::Verdict verdict) const {
    return counts_[static_cast<std::size_t>(verdict)];
  }
  std::uint64_t total() const;
  /// "997 passed, 3 failed".
  std::string text() const;

 private:
  std::array<std::uint64_t, 4> counts_{};
};

class Summary {
 public:
  using Printer = std::function<void(std::string_view text)>;

  explicit Summary(Printer print) : print_(std::move(print)) {}

  /// A scenario's runs come together, and its line is printed after the `last` of them.
  void add(const reports::Run& run, bool last);
  /// `missing` runs were planned and never ended.
  void finish(Duration elapsed, std::uint64_t missing);

  const Tally& tally() const { return tally_; }

 private:
  /// The runs of a scenario that broke the same promises, or were inconclusive.
  struct Trouble {
    std::uint64_t runs = 0;
    std::vector<std::uint64_t> first_seeds;
    std::set<std::string> shapes_shown;
  };

  struct ScenarioRuns {
    std::string name;
    std::string file;
    Tally tally;
    reports::Stats stats;
    std::uint64_t fired = 0;
    bool of_library = false;  ///< Whose failovers cannot be seen.
    std::string skip_reason;
    std::vector<std::string> not_applicable;
    std::vector<std::string> not_judged;  ///< In any of the runs.
    std::map<std::string, Trouble> troubles;
  };

  void addTrouble(const reports::Run& run);
  void closeScenario();

  Printer print_;
  Tally tally_;
  ScenarioRuns current_;
  PromiseTable promises_;
};

}  // namespace moonquake::cli
