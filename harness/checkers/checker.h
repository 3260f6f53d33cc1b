// A checker judges one promise, from the run's history and never from the engine's opinion.
#pragma once

#include "harness/scenario/expect.h"
#include "harness/workload/run_history.h"
#include "harness/workload/run_observer.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace moonquake::harness {

/// The first breach of a promise. Later ones are mostly its echoes.
struct Finding {
  TimePoint time{};
  std::string message;
  std::vector<std::string> events;  ///< The end of the timeline, as it was then.
};

class Checker : public Witness {
 public:
  explicit Checker(const History& history) : history_(history) {}

  const std::optional<Finding>& finding() const { return finding_; }

 protected:
  const History& history() const { return history_; }

  /// `what` is a clause, perhaps followed by the stories of tasks. The time is put before it.
  void violate(const std::string& what) { violate(what, history_.now()); }
  void violate(const std::string& what, TimePoint when) {
    if (finding_) return;
    finding_ = {when, "at " + history_.timeText(when) + ", " + what, history_.notesBefore(when)};
  }

 private:
  const History& history_;
  std::optional<Finding> finding_;
};

struct CheckerSpec {
  Promise promise;
  std::unique_ptr<Checker> (*make)(const History&);
};

/// One for each of the engine's promises.
std::vector<CheckerSpec> checkerSpecs();

}  // namespace moonquake::harness
