// Counts what an engine has made through its two seams and not yet destroyed, as the simulator
// does. Thread-safe. It must outlive all that is made through it.
#pragma once

#include <moonquake/env.h>
#include <moonquake/verbs.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace moonquake::live {

struct Census {
  using Count = std::atomic<std::size_t>;

  std::shared_ptr<Env> wrap(std::shared_ptr<Env> env);
  /// The result lists only `devices`.
  std::shared_ptr<Verbs> wrap(std::shared_ptr<Verbs> verbs, std::vector<std::string> devices);

  Count streams;
  Count listeners;
  Count watches;
  Count timers;
  Count executors;
};

}  // namespace moonquake::live
