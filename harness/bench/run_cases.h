// Runs cases one after another.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/case_result.h"

namespace moonquake::bench {

struct RunPlan {
  Config config{};
  std::string peer{};  ///< Empty for a target of our own.
  Duration time = std::chrono::seconds(2);
  bool baselines = false;
  bool soft_device = false;  ///< Whether it may stand in where there is no RDMA device.
};

/// The cases are sorted by path. Call it with no other thread running, as it forks.
void runCases(std::span<const Case> cases, const RunPlan& plan,
              const std::function<void(const Outcome&)>& report);

}  // namespace moonquake::bench
