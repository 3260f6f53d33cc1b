#pragma once

#include <moonquake/engine.h>

#include <memory>
#include <optional>
#include <vector>

#include "bindings/common/bell.h"
#include "bindings/common/target.h"
#include "engine/api/settings.h"
#include "engine/util/backoff.h"

namespace moonquake::bindings {

/// One call's requests to one named peer, seen through to their end within `transfer_timeout`.
///
/// They go to the engine in rounds, a batch at a time. A request that a fault on the way has failed
/// goes again, through the same handle. One that failed because the handle was out of date before
/// the call began goes again through a new handle, but only to memory that the peer had registered
/// by then: the caller cannot have meant any other.
///
/// It moves on only when it is polled or awaited. Not thread-safe.
class Transfer {
 public:
  /// How its caller learns of the end. Only an awaited one is woken by the engine.
  enum class Manner : std::uint8_t { kPolled, kAwaited };

  Transfer(TransferEngine& engine, const Settings& settings, std::shared_ptr<Target> target,
           std::vector<Request> requests, std::optional<Notification> notification, Manner manner);
  /// Cancels what is left, without waiting for it.
  ~Transfer();

  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  /// An error if the engine refuses the requests at once.
  Status start();
  /// PENDING, COMPLETED or FAILED. With a notification, all tasks end together, after it is queued.
  TransferStatus poll(std::size_t task);
  /// Blocks until nothing touches the local buffers any more, also when it is interrupted.
  Status await(const Interrupted& interrupted = nullptr);
  void cancel();
  /// The first failure so far.
  const Status& failure() const { return failure_; }

 private:
  struct Task {
    TransferStatusEnum state = INITIAL;  ///< PENDING while it is in a round.
    std::size_t place = 0;               ///< In that round.
  };

  void advance();
  /// Each of these returns false if there is nothing to do but wait.
  bool step();
  bool collectRound();
  bool adoptLookup();

  void submitRound();
  void judge(std::size_t task, const TaskReport& report);
  bool viewPredatesCall() const { return view_->asked() < begun_; }
  void lookUp(TimePoint since);
  View::Age ageOfTarget(const View& view, std::size_t task) const;
  void pause(Status trouble);
  void fail(std::size_t task, const Status& cause);
  void failWaiting(const Status& cause);

  TransferEngine& engine_;
  const std::shared_ptr<Target> target_;
  const std::vector<Request> requests_;
  const std::optional<Notification> notification_;
  const Manner manner_;
  const std::size_t round_limit_;
  std::shared_ptr<const View> view_;
  const TimePoint begun_ = now();  ///< After `view_` was taken.
  const TimePoint deadline_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();

  std::vector<Task> tasks_;
  std::vector<std::size_t> waiting_;
  std::vector<std::size_t> round_;
  BatchID batch_ = 0;
  std::shared_ptr<Lookup> lookup_;
  int answers_ = 0;
  Backoff backoff_;
  TimePoint paused_until_{};
  Status trouble_;  ///< Why it last paused.
  Status failure_;
  bool refused_ = false;
  bool canceled_ = false;
  bool ended_ = false;
};

}  // namespace moonquake::bindings
