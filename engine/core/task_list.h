#pragma once

#include <span>
#include <vector>

#include "engine/core/checksum_verifier.h"
#include "engine/core/request_resolver.h"
#include "engine/core/sub_batches.h"
#include "engine/core/task.h"

namespace moonquake {

/// What a poll does with a task whose attempt has failed.
enum class OnFault : std::uint8_t {
  kFailOver,     ///< Moves it to the next transport, or ends it.
  kEnd,          ///< Ends it.
  kLeaveIfAble,  ///< Leaves it for a later poll if it could fail over, and else ends it.
};

/// One batch's tasks, and the rules by which each goes from submission to its one terminal status.
/// Guarded by the batch's lock.
class TaskList {
 public:
  /// For a task that has become unresolved again, to wait for a transport that is coming up.
  using WaitHandler = std::function<void(const Task&)>;

  /// `drive` has the engine poll the batch now and whenever it has news, though its user may not.
  TaskList(const Runtime& runtime, const Resolver& resolver, const TransportSet& transports,
           Verifier& verifier, BatchID batch, std::size_t capacity, Closure on_progress,
           Closure drive, WaitHandler on_wait)
      : runtime_(runtime),
        resolver_(resolver),
        verifier_(verifier),
        batch_(batch),
        on_progress_(on_progress),
        drive_(std::move(drive)),
        on_wait_(std::move(on_wait)),
        legs_(transports, capacity, std::move(on_progress)) {}

  std::size_t size() const { return tasks_.size(); }
  const Task& operator[](std::size_t index) const { return *tasks_[index]; }
  std::size_t endedCount() const { return ended_; }
  bool allEnded() const { return ended_ == tasks_.size(); }
  /// Whether a task by name has yet to end.
  bool hasOpenCall() const { return open_by_name_ > 0; }
  /// Whether the last poll left a faulted task.
  bool leftFaulted() const { return left_faulted_; }

  /// Hands those that are resolved to their transports, and polls none. Returns whether any is
  /// left unresolved.
  bool append(Submission submission);
  /// For the unresolved tasks of one handle, among those from `first` to before `end_index`.
  /// Returns whether any needs another refresh.
  bool onRefreshed(const Handle& handle, std::size_t first, std::size_t end_index,
                   const Failure& failure, const Description& seen);

  /// Polls each running task once, and none that it resubmits. Stops those past their deadline.
  /// Once it has seen `enough` attempts end, it goes only as far as the next that has not;
  /// and unless that is SIZE_MAX, it may leave tasks that are far ahead to a later poll.
  void poll(std::size_t first, std::size_t end_index, OnFault on_fault, std::size_t enough);
  void stop(std::size_t first, std::size_t end_index, const Failure& cause);
  /// When a task next needs a poll that nobody may ask for.
  TimePoint nextDue() const;

  /// Frees the sub-batches, and ends what is left, of which the transports must already be rid.
  void release();

 private:
  void observe(Task& task, TimePoint now);
  void observeVerification(Task& task, TimePoint now);
  void complete(Task& task, TimePoint now);
  void countCompleted();
  void stop(Task& task, const Failure& cause);
  bool failOver(Task& task);
  void moveTo(Task& task, TransportType transport);
  void awaitTransport(Task& task);
  void dispatch(std::vector<Task*> ready);
  void start(Task& task, std::vector<Task*>& ready);
  void completeEmpty(Task& task);
  /// Starts, or ends, what it can of the tasks that wait in calls by name.
  void advanceCalls();
  /// Has a task by name wait for another start, if its call allows one.
  bool retry(Task& task);
  /// The next index that may hold a task that neither waits nor has ended.
  std::size_t after(std::size_t index) const;
  void end(Task& task, TransferStatusEnum status);
  void end(Task& task, Failure failure);
  void markEnded(Task& task, TransferStatusEnum status);
  void emit(EventType type, const Task& task) const;

  const Runtime& runtime_;
  const Resolver& resolver_;
  Verifier& verifier_;
  const BatchID batch_;
  const Closure on_progress_;
  const Closure drive_;
  const WaitHandler on_wait_;
  /// No task ever moves, since transports keep pointers to their routes.
  std::vector<Submission> submissions_;
  std::vector<Task*> tasks_;
  std::size_t ended_ = 0;
  std::size_t first_open_ = 0;  ///< Every task before this one has ended.
  bool left_faulted_ = false;
  std::vector<NamedCall*> waiting_calls_;  ///< Those with a task that waits.
  std::size_t open_by_name_ = 0;
  bool retried_ = false;               ///< Since the idle sub-batches were last freed.
  Counters::Completions uncounted_;    ///< None, between calls.
  PeerRef* uncounted_peer_ = nullptr;  ///< In whose queue those still have their places.
  Legs legs_;
};

}  // namespace moonquake
