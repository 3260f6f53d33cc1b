// Counts the objects that an engine has created through Env and Verbs and not yet destroyed, as the
// simulator does. It is thread-safe, and must outlive every object that it counts.
#pragma once

#include <moonquake/env.h>
#include <moonquake/verbs.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace moonquake::live {

struct ResourceCounter {
  using Count = std::atomic<std::size_t>;

  std::shared_ptr<Env> wrap(std::shared_ptr<Env> env);
  /// The result lists only the given `devices`.
  std::shared_ptr<Verbs> wrap(std::shared_ptr<Verbs> verbs, std::vector<std::string> devices);

  Count streams;
  Count listeners;
  Count watches;
  Count timers;
  Count executors;
};

}  // namespace moonquake::live
