// The far end of a benchmark. It lends memory to one initiator at a time, and checks what lands.
#pragma once

#include <functional>
#include <string>

#include "harness/bench/bench_node.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {

/// `pause` waits for about so long, and returns whether to go on.
void serve(Node& node, const std::function<bool(Duration)>& pause);

/// A target in a process of its own, on free ports. See Child for when one can be made.
class LocalTarget {
 public:
  explicit LocalTarget(const Recipe& recipe);

  const std::string& name() const { return name_; }

 private:
  Child process_;
  std::string name_;
};

}  // namespace moonquake::bench
