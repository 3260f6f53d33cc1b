#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "engine/transports/common/attempt.h"

namespace moonquake {

/// Carries requests to start or to abort attempts from callers' threads to the network executor, in
/// order and without a lock. Thread-safe.
class CommandQueue {
 public:
  struct Command {
    std::vector<std::shared_ptr<Attempt>> attempts;
    bool abort = false;
    Command* next = nullptr;
  };

  CommandQueue() = default;
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  ~CommandQueue() {
    drain([](const std::shared_ptr<Attempt>&, bool) {});
  }

  /// Returns whether the queue was empty, in which case the caller must see to a `drain`.
  bool push(Command command) {
    auto* const node = new Command(std::move(command));
    Command* newest = newest_.load(std::memory_order_relaxed);
    do {
      node->next = newest;
    } while (!newest_.compare_exchange_weak(newest, node));
    return newest == nullptr;
  }

  /// Removes the commands that are queued now, and calls `run(attempt, abort)` for each of their
  /// attempts, the oldest first.
  template <typename Run>
  void drain(Run run) {
    Command* oldest = nullptr;
    for (Command* command = newest_.exchange(nullptr); command != nullptr;) {
      Command* const older = std::exchange(command->next, oldest);
      oldest = std::exchange(command, older);
    }
    while (const std::unique_ptr<Command> command{oldest}) {
      oldest = command->next;
      for (std::shared_ptr<Attempt>& attempt : command->attempts) run(attempt, command->abort);
    }
  }

 private:
  std::atomic<Command*> newest_{nullptr};
};

}  // namespace moonquake
