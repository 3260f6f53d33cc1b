#include "harness/sim/sim_process.h"

#include <utility>

#include "harness/sim/resource.h"
#include "harness/sim/simulation.h"

namespace moonquake::sim {

Process::Process(Host& host, Random random, Duration wake_delay)
    : host_(host),
      user_random_(random.fork("user")),
      kernel_random_(random.fork("kernel")),
      wake_delay_(wake_delay) {}

Room& Process::room() const { return host_.room(); }

TimePoint Process::now() { return room().now(); }

void Process::log(LogLevel level, std::string_view line) {
  const LogSink& sink = room().options().log;
  if (sink && !killed_) sink(now(), host_.name(), level, line);
}

void Process::freeze() {
  if (!std::exchange(frozen_, true)) room().trace().add(host_.name(), "freeze");
}

void Process::thaw() {
  if (!std::exchange(frozen_, false)) return;
  room().trace().add(host_.name(), "thaw");
  for (Resource* resource : resources_) resource->onThaw();
}

void Process::kill() {
  if (std::exchange(killed_, true)) return;
  room().trace().add(host_.name(), "kill");
  for (Resource* resource : resources_) resource->onKill();
}

}  // namespace moonquake::sim
