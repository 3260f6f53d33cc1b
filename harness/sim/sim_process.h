// A simulated process: the `Env` of one engine, which can be frozen and killed.
//
// It holds its user to Env's threading rule, which one thread would otherwise hide: touching a
// timer, stream or listener from outside its running executor, or after that executor's
// destruction, aborts with a message.
#pragma once

#include <moonquake/env.h>
#include <moonquake/verbs.h>

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "harness/sim/random.h"

namespace moonquake::sim {

class Host;
class Resource;
class Room;

/// The objects of a process that have been made and not yet destroyed, killed or not.
struct Census {
  std::size_t streams = 0;
  std::size_t listeners = 0;
  std::size_t timers = 0;
  std::size_t executors = 0;
  std::size_t watches = 0;  ///< On CQs and devices, made through `makeVerbs`.

  bool operator==(const Census&) const = default;
};

class Process final : public Env, public std::enable_shared_from_this<Process> {
 public:
  /// See `Host::startProcess`.
  Process(Host& host, Random random, Duration wake_delay);

  TimePoint now() override;
  std::uint64_t random() override { return user_random_.next(); }
  /// Its `stop` runs what is posted within the call, even in a frozen or killed process.
  std::unique_ptr<Executor> makeExecutor(std::string_view name) override;
  /// There is only one thread.
  bool mayBlock() override { return false; }
  void log(LogLevel level, std::string_view line) override;

  /// This process's way to its host's NICs. With none, it lists no devices.
  std::shared_ptr<Verbs> makeVerbs();

  /// SIGSTOP: its executors and timers wait. Its kernel still accepts connections and buffers
  /// bytes, and its NICs keep working. Does not nest.
  void freeze();
  void thaw();

  /// SIGKILL, for good. Its streams close behind what they had written, its ports are free and
  /// refuse, its QPs go silent, and its executors run no more. Nothing that it does afterwards
  /// reaches a network or the log, so its engine can then be destroyed unseen.
  void kill();

  /// Asked about each "listen", "connect", "read" and "write"; an errno other than 0 fails it.
  std::function<int(std::string_view call, Purpose purpose)> fail_stream_call =
      [](std::string_view, Purpose) { return 0; };

  bool frozen() const { return frozen_; }
  bool killed() const { return killed_; }
  const Census& census() const { return census_; }
  Host& host() const { return host_; }

  // For the simulator's own parts.
  Room& room() const;
  /// A stream that no other part of this or any process has.
  Random newRandom() { return Random(kernel_random_.next()); }
  Duration wakeDelay() const { return wake_delay_; }

 private:
  friend class Resource;

  Host& host_;
  Random user_random_;
  Random kernel_random_;
  Duration wake_delay_;
  bool frozen_ = false;
  bool killed_ = false;
  Census census_;
  std::list<Resource*> resources_;  ///< Oldest first.
};

}  // namespace moonquake::sim
