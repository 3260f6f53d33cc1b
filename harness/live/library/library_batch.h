// One batch of a library's, from `allocateBatchID` to `freeBatchID`. A job makes its calls, in
// rounds, and the node's main thread reads what the last round found.
#pragma once

#include <moonquake/types.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "harness/live/library/library_call_pool.h"
#include "harness/live/node/engine_server.h"

namespace moonquake::live {

class Uplink;

/// A library's engine, and the means to call it.
struct Guest {
  Classic classic{};
  transfer_engine_t engine = nullptr;
  Callers callers{};
};

struct BatchOrder {
  BatchID id = 0;
  std::vector<Request> requests{};
  std::vector<Notification> notifications{};  ///< One at most.
  /// Each is looked at in the instant in which its task reads COMPLETED.
  std::vector<std::optional<harness::Destination>> destinations{};

  auto fields() { return std::tie(id, requests, notifications, destinations); }
};

struct BatchState {
  TaskReadings tasks{};
  std::string refusal{};     ///< Why all its tasks failed, if the library did not take them.
  std::string blocked_in{};  ///< The function that keeps the statuses from being read again.

  auto fields() { return std::tie(tasks, refusal, blocked_in); }
};

/// Its methods are for one thread, and wait for the library only briefly.
class LibraryBatch : public std::enable_shared_from_this<LibraryBatch> {
 public:
  LibraryBatch(Guest& guest, Uplink& uplink, BatchOrder order);

  /// From then on the harness is told whenever a task has ended.
  void submit();
  /// What it has been told of, or else what every task reads now.
  BatchState read();
  /// A library may refuse to free a busy batch, which is then polled until it can be.
  void release();
  /// With one try at freeing it, and no wait.
  void abandon();
  bool freed() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Guard = std::unique_lock<std::mutex>;
  enum class Wish : std::uint8_t { kKeep, kFree, kAbandon };

  void askForRound();
  void awaitRound(Guard& lock, Duration longest_call);

  // The job's. They hold the lock, except in `call`.
  void drive();
  void submitToLibrary(Guard& lock);
  void poll(Guard& lock, bool every_task);
  bool tryToFree(Guard& lock);
  template <typename Function, typename... Args>
  auto call(Guard& lock, const Symbol<Function>& symbol, Args... args);
  bool ended() const;

  Guest& guest_;
  Uplink& uplink_;
  BatchOrder order_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<batch_id_t> id_;
  BatchState state_;
  bool news_ = false;    ///< The statuses have changed since they were last read.
  bool untold_ = false;  ///< And the harness has yet to be told so.
  Wish wish_ = Wish::kKeep;
  bool freed_ = false;
  bool driven_ = false;
  std::uint64_t rounds_asked_ = 0;
  std::uint64_t rounds_done_ = 0;
  const char* inside_ = nullptr;
  Clock::time_point inside_since_{};
};

}  // namespace moonquake::live
