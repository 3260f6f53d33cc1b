// One life of one node: an engine, and a careful application on top of it.
//
// The application runs on an executor of the node's Env, so it freezes and dies with the node. The
// methods that faults call touch no timer, and may be called from outside while nothing runs.
#pragma once

#include "engine/util/backoff.h"
#include "harness/workload/engine_under_test.h"
#include "harness/workload/flow_pair.h"
#include "harness/workload/run_history.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

class Sender;

/// What a node runs on.
struct Platform {
  std::shared_ptr<Env> env;  ///< The application's.
  Config config;
  std::function<std::unique_ptr<Engine>(const Config&)> start_engine;
  std::function<std::string(NodeIndex)> segment_name;
  /// Told of memory the instant that it has been unregistered.
  std::function<void(std::span<const std::byte>)> on_unregistered;
};

inline constexpr Duration kLongestRetrySpacing = std::chrono::milliseconds(32);

/// The waits between tries of a call that keeps failing.
inline Backoff retrySpacing() { return {std::chrono::milliseconds(1), kLongestRetrySpacing}; }

class App {
 public:
  App(History& history, Member& member, Platform platform);
  /// Destroys the engine, whatever is pending, and then poisons the node's memory.
  ~App();
  App(const App&) = delete;
  App& operator=(const App&) = delete;

  // What faults make it do. Each count is of the things that there were to act on.

  /// Unregisters every buffer. Each is registered again as soon as it is needed.
  std::size_t reregister();
  /// For the batches in flight to `peers`, or to anyone if that is empty.
  std::size_t cancelBatches(std::span<const NodeIndex> peers);
  std::size_t freeBatches(std::span<const NodeIndex> peers);
  /// For the flows to `peers` likewise: the next task of each is aimed past its target's buffer.
  std::size_t misaim(std::span<const NodeIndex> peers);
  /// Of those `peers` that send to it, or all. Each one's slots are overwritten once it is fenced.
  /// `by_alias` spells each one's host in another way than its own name does.
  std::size_t fence(std::span<const NodeIndex> peers, bool by_alias);
  /// `done` runs on the application's executor, and must not destroy it.
  void shutdown(const Closure& done);

  /// Empties the engine's queue of notifications, and tells the history of each. Returns false if
  /// the engine is in a process that cannot be asked now.
  bool collectNotices();

  // For its senders.

  History& history() const { return history_; }
  Engine& engine() const { return *engine_; }
  Executor& executor() const { return *executor_; }
  std::string segmentName(NodeIndex node) const { return platform_.segment_name(node); }
  bool stopping() const { return stopping_; }
  /// When it first tries to register the slots that its peers use.
  TimePoint servesFrom() const { return std::max(started_, serves_from_); }

  /// Thread-safe. The closure is dropped if the application is gone first.
  void post(Closure closure);
  /// A callback for an engine's call, which the history waits for. It posts `then`.
  template <typename Then>
  auto reply(std::string_view call, Then then) {
    return [this, id = history_.call(member_.index, call), then = std::move(then)](auto... args) {
      history_.tell(&Witness::calledBack, id);
      post([then, args...] { then(args...); });
    };
  }
  /// For a call that has no right to fail. Returns whether it succeeded.
  bool insist(std::string_view call, const Status& status);

  /// Whether the region, which is not being withdrawn, is now registered.
  bool ensureRegistered(Region& region, Permission permission);
  void withdraw(Region& region);

 private:
  void fenceOne(NodeIndex peer, bool by_alias);
  void callFence(const std::string& name, const std::vector<Lane*>& lanes);
  void callShutdown(const Closure& done);
  /// For a call that the driver has made fail. What it was to give back stays untouched meanwhile.
  void retryLater(std::string_view call, const Status& why, Closure retry);
  void serve();
  void listen();
  void finishShutdown(const Status& status);
  std::vector<Region*> regions() const;

  History& history_;
  Member& member_;
  Platform platform_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Timer> serve_timer_;
  std::unique_ptr<Timer> listen_timer_;
  std::vector<std::unique_ptr<Sender>> senders_;
  TimePoint serves_from_{};
  Backoff serve_backoff_ = retrySpacing();
  std::unique_ptr<Timer> retry_timer_;  ///< Null until it is needed.
  std::vector<Closure> retries_;
  const TimePoint started_ = history_.now();
  bool stopping_ = false;
  bool gone_ = false;
};

}  // namespace moonquake::harness
