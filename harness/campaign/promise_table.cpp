#include "harness/campaign/promise_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/util/text/strings.h"

namespace moonquake::cli {

using reports::PromiseOutcome;

void PromiseTable::add(const reports::Run& run) {
  for (const PromiseOutcome& outcome : run.promises) {
    std::vector<Row>& rows = libraries_[run.library];
    auto row = std::ranges::find(rows, outcome.promise, &Row::promise);
    if (row == rows.end()) row = rows.insert(row, {outcome.promise, outcome.not_applicable});
    if (row->runs[outcome.outcome]++ == 0 && outcome.outcome == PromiseOutcome::kBroken) {
      row->first_breach = fmt::format("{}, seed {}", run.scenario, run.seed);
    }
  }
}

std::string PromiseTable::text() const {
  std::string text;
  const auto print = [&text](const auto&... cells) {
    const std::string line = fmt::format("{:<14}{:<10}{:>5}{:>8}{:>10}  {}", cells...);
    text += fmt::format("  {}\n", text::trim(line));
  };
  for (const auto& [library, rows] : libraries_) {
    text += fmt::format("\nThe promises of {}, and in how many runs:\n", library);
    print("promise", "verdict", PromiseOutcome::kKept, PromiseOutcome::kBroken,
          PromiseOutcome::kUntested, "first broken in");
    std::string notes;
    for (Row row : rows) {
      const std::uint64_t kept = row.runs[PromiseOutcome::kKept];
      const std::uint64_t broken = row.runs[PromiseOutcome::kBroken];
      print(row.promise,
            broken > 0 ? "BROKEN"
            : kept > 0 ? PromiseOutcome::kKept
                       : PromiseOutcome::kUntested,
            kept, broken, row.runs[PromiseOutcome::kUntested], row.first_breach);
      if (row.not_applicable.empty()) continue;
      notes += fmt::format("  not applicable, of {}: {}\n", row.promise, row.not_applicable);
    }
    text += notes;
  }
  return text;
}

}  // namespace moonquake::cli
