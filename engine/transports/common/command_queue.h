#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "engine/transports/common/attempt.h"

namespace moonquake {

/// Carries requests to start or to abort attempts from callers' threads to the network executor, in
/// order and without a lock. Thread-safe.
class CommandQueue {
 public:
  struct Command {
    std::shared_ptr<Attempt> attempt;
    bool abort = false;
    Command* next = nullptr;
  };

  CommandQueue() = default;
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  ~CommandQueue() {
    drain([](const Command&) {});
  }

  /// Queues a command for each item's attempt, and all become visible at once. There must be an
  /// item. Returns whether the queue was empty, in which case the caller must see to a `drain`.
  template <typename Items, typename AttemptOf>
  bool push(const Items& items, AttemptOf attempt_of, bool abort) {
    auto* const first = new Command{std::invoke(attempt_of, items[0]), abort};
    Command* last = first;
    for (std::size_t i = 1; i < items.size(); ++i)
      last = new Command{std::invoke(attempt_of, items[i]), abort, last};
    Command* newest = newest_.load(std::memory_order_relaxed);
    do {
      first->next = newest;
    } while (!newest_.compare_exchange_weak(newest, last));
    return newest == nullptr;
  }

  /// Removes the commands that are queued now, and calls `run` with each, the oldest first.
  template <typename Run>
  void drain(Run run) {
    Command* oldest = nullptr;
    for (Command* command = newest_.exchange(nullptr); command != nullptr;) {
      Command* const older = std::exchange(command->next, oldest);
      oldest = std::exchange(command, older);
    }
    while (const std::unique_ptr<Command> command{oldest}) {
      oldest = command->next;
      run(*command);
    }
  }

 private:
  std::atomic<Command*> newest_{nullptr};
};

}  // namespace moonquake
