// One case on an engine, through its public API. Only `run` is timed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/bench/batch_timer.h"
#include "harness/bench/bench_case.h"
#include "harness/bench/bench_node.h"
#include "harness/bench/case_target.h"

namespace moonquake::bench {

struct Measured {
  Figures figures;
  TransportType via = UNSPEC;
};

/// Throws Skip if the case cannot run here, and Broken if it goes wrong.
class Trial {
 public:
  /// Connects and warms up. A file needs no `target`.
  Trial(Node& node, const std::string& target, const Case& what, Duration warm_up);

  /// Calls add up, so that two trials can take turns. Returns the requests that it made.
  std::uint64_t run(Duration time);
  /// Checks what has landed.
  Measured finish();

 private:
  std::vector<std::vector<Request>> batchesFor(const Layout& layout, std::uint64_t batch) const;
  void paintBoth(const Layout& layout);
  void verifyDestination(const Layout& layout);
  void transfer(const std::vector<Request>& requests);

  Node& node_;
  const Case case_;
  Memory near_;
  std::unique_ptr<FarEnd> far_;
  std::vector<std::vector<Request>> batches_;
  std::size_t next_ = 0;
  TransportType via_ = UNSPEC;
  std::optional<Tracker> tracker_;
  Duration target_cpu_before_{0};
  Meter meter_;
};

Measured measure(Node& node, const std::string& target, const Case& what, Duration time);

}  // namespace moonquake::bench
