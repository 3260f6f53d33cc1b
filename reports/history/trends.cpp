// History::trends.
#include <fmt/core.h>

#include "reports/history/database.h"
#include "reports/history/history.h"

namespace moonquake::reports {

std::vector<Trend> History::trends(const std::string& last_run) const {
  const Transaction snapshot(*database_, false);
  // Only a writer migrates, so a reader meets each version as it is.
  const bool has_details = database_->number("PRAGMA user_version") >= 2;
  const std::string statement = fmt::format(
      "SELECT benchmarks.name, baseline, ratio, {}, revision, legs.name, runs.name, time"
      " FROM benchmarks JOIN legs ON legs.id = leg JOIN runs ON runs.id = run"
      " WHERE run <= coalesce((SELECT id FROM runs WHERE name = ?), run)"
      " ORDER BY benchmarks.name, baseline, legs.name, run",
      has_details ? "noise, lower_is_better, target, setup" : "0, 0, 0, ''");
  std::vector<Trend> trends;
  for (Rows rows = database_->query(statement.c_str(), {last_run}); rows.next();) {
    extend(trends, {.measured = {.name = rows.text(0),
                                 .baseline = rows.text(1),
                                 .ratio = rows.real(2),
                                 .noise = rows.real(3),
                                 .lower_is_better = rows.number(4) != 0,
                                 .target = rows.real(5),
                                 .setup = rows.text(6),
                                 .build = {.commit = rows.text(7), .leg = rows.text(8)}},
                    .run = rows.text(9),
                    .time = rows.number(10)});
  }
  for (Trend& trend : trends) judge(trend);
  return trends;
}

}  // namespace moonquake::reports
