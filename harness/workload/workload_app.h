// The test application of one incarnation of one node: it owns an engine, and uses it as a correct
// program would.
//
// The application runs on an executor of the node's Env, so it freezes and dies with the node. The
// methods that faults call use no timer, and may be called from outside that executor while it is
// idle.
#pragma once

#include "engine/util/backoff.h"
#include "harness/workload/engine_under_test.h"
#include "harness/workload/flow_pair.h"
#include "harness/workload/run_history.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

class FlowSender;

/// What an application needs from the node on which it runs.
struct AppOptions {
  std::shared_ptr<Env> env;  ///< The application's Env. The engine may use another.
  Config config;
  std::function<std::unique_ptr<EngineUnderTest>(const Config&)> start_engine;
  std::function<std::string(NodeIndex)> segment_name;
  /// Called just before a range is unregistered.
  std::function<void(std::span<const std::byte>)> on_unregistering = [](auto) {};
  /// Called at the instant that a range has been unregistered.
  std::function<void(std::span<const std::byte>)> on_unregistered;
};

inline constexpr Duration kMaxRetryBackoff = std::chrono::milliseconds(32);

/// Returns the backoff for retrying a call that keeps failing.
inline Backoff retryBackoff() { return {std::chrono::milliseconds(1), kMaxRetryBackoff}; }

class WorkloadApp {
 public:
  WorkloadApp(RunHistory& history, WorkloadNode& node, AppOptions app_options);
  /// Destroys the engine, even with work pending, and then poisons the node's memory.
  ~WorkloadApp();
  WorkloadApp(const WorkloadApp&) = delete;
  WorkloadApp& operator=(const WorkloadApp&) = delete;

  // Faults call the following methods. Each returns the number of things that it acted on.

  /// Unregisters every buffer. Each is registered again as soon as it is needed.
  std::size_t reregister();
  /// These act on the batches in flight to `peers`, or to any peer if `peers` is empty.
  std::size_t cancelBatches(std::span<const NodeIndex> peers);
  std::size_t freeBatches(std::span<const NodeIndex> peers);
  /// Aims the next task of each flow to `peers` (or to any peer) past the end of its target's
  /// buffer.
  std::size_t aimOutOfRange(std::span<const NodeIndex> peers);
  /// Fences those of `peers` (or of all peers) that send to this node, and overwrites each one's
  /// slots once it is fenced. With `by_alias`, the peer's host is spelled differently from its own
  /// name.
  std::size_t fence(std::span<const NodeIndex> peers, bool by_alias);
  /// `done` runs on the application's executor, and must not destroy the application.
  void shutdown(const Closure& done);

  /// Empties the engine's notification queue, and publishes each notification to the history.
  /// Returns false if the engine's process is frozen or dead.
  bool drainNotifications();
  /// Publishes the fallbacks that the engine has counted since the last call, as of `when`.
  void publishFallbacks(TimePoint when);

  // The application's senders use the following methods.

  RunHistory& history() const { return history_; }
  EngineUnderTest& engine() const { return *engine_; }
  Executor& executor() const { return *executor_; }
  std::string segmentName(NodeIndex node) const { return app_options_.segment_name(node); }
  bool stopping() const { return stopping_; }
  TimePoint startTime() const { return started_; }
  /// When the application first tries to register the slots that its peers use.
  TimePoint firstRegistrationTime() const { return std::max(started_, register_at_); }

  /// Whether a call has blocked this thread past the history's clock, as one can in the simulator.
  /// What the application does next must then be posted, so that it is recorded at the right time.
  bool isAheadOfHistory() const { return app_options_.env->now() > history_.now(); }

  /// Thread-safe. The closure is dropped if the application is destroyed first.
  void post(Closure closure);
  /// Records an asynchronous engine call in the history, and returns its callback. The callback
  /// records its own invocation and posts `then`.
  template <typename Then>
  auto trackCallback(std::string_view call, Then then) {
    return
        [this, id = history_.recordCall(node_.index, call), then = std::move(then)](auto... args) {
          history_.publish(&RunObserver::onCallback, id);
          post([then, args...] { then(args...); });
        };
  }
  /// Publishes a failure of a call that must not fail. Returns whether the call succeeded.
  bool expectOk(std::string_view call, const Status& status);

  /// Registers the region if necessary, and returns whether it is registered. It must not be in the
  /// middle of being unregistered.
  bool ensureRegistered(SlotRegion& region, Permission permission);
  void unregister(SlotRegion& region);

 private:
  void fenceOne(NodeIndex peer, bool by_alias);
  void callFence(const std::string& name, const std::vector<FlowPair*>& flow_pairs);
  void callShutdown(const Closure& done);
  /// Retries a call that failed because of a driver fault. The memory that the call was to release
  /// is left untouched in the meantime.
  void retryLater(std::string_view call, const Status& why, Closure retry);
  void registerServedRegion();
  void pollNotifications();
  /// A fault calls from outside the executor, and must not overtake a registration in progress.
  void awaitRegistration();
  void finishShutdown(const Status& status);
  std::vector<SlotRegion*> regions() const;

  RunHistory& history_;
  WorkloadNode& node_;
  AppOptions app_options_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<EngineUnderTest> engine_;
  std::unique_ptr<Timer> register_timer_;
  std::unique_ptr<Timer> notification_timer_;
  std::vector<std::unique_ptr<FlowSender>> senders_;
  TimePoint register_at_{};
  TimePoint registered_at_ = app_options_.env->now();  ///< When the last blocking call returned.
  Backoff register_backoff_ = retryBackoff();
  std::unique_ptr<Timer> retry_timer_;  ///< It is created on first use.
  std::vector<Closure> retries_;
  std::uint64_t fallbacks_ = 0;
  const TimePoint started_ = history_.now();
  bool stopping_ = false;
  bool destroyed_ = false;
};

}  // namespace moonquake::harness
