// Runs benchmark cases one after another.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/case_result.h"

namespace moonquake::bench {

struct BenchOptions {
  Config config{};
  std::string peer{};  ///< The target's segment name. If it is empty, a local target is forked.
  Duration time = std::chrono::seconds(2);
  bool baselines = false;
  bool soft_device = false;  ///< Whether to use the software device where there is no RDMA device.
};

/// The cases must be sorted by transport. This forks, so no other thread may be running.
void runCases(std::span<const BenchCase> cases, const BenchOptions& options,
              const std::function<void(const CaseResult&)>& report);

}  // namespace moonquake::bench
