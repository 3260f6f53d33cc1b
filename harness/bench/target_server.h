// The target of a benchmark. It allocates memory for one initiator at a time, and verifies what is
// written there.
#pragma once

#include <functional>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {

/// Serves requests until `pause` returns false. `pause` should sleep for about the given time.
void runTargetServer(BenchNode& node, const std::function<bool(Duration)>& pause);

/// A target in a forked process, on free ports. WorkerProcess says when it is safe to fork one.
class LocalTargetProcess {
 public:
  explicit LocalTargetProcess(const EngineSpec& spec);

  const std::string& name() const { return name_; }

 private:
  WorkerProcess process_;
  std::string name_;
};

}  // namespace moonquake::bench
