#include "bindings/common/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace moonquake::bindings {
namespace {

using namespace std::chrono_literals;

// So that several large calls share a peer's queue.
constexpr std::uint32_t kRoundsInQueue = 8;
constexpr Duration kUnwokenPollPeriod = 500us;

/// Whether a handle on what the peer used to be would explain it.
bool mayBeOutOfDate(FailureReason reason) {
  return reason == FailureReason::kStale || reason == FailureReason::kPeerDown ||
         reason == FailureReason::kDenied || reason == FailureReason::kNoTransport;
}

bool mayPass(const TaskReport& report) {
  if (report.transport == IOURING) return false;  // A full disk is no fault on the way.
  return report.reason == FailureReason::kUnreachable || report.reason == FailureReason::kRefused ||
         report.reason == FailureReason::kTransport || report.reason == FailureReason::kCorrupt;
}

}  // namespace

Transfer::Transfer(TransferEngine& engine, const Settings& settings, std::shared_ptr<Target> target,
                   std::vector<Request> requests, std::optional<Notification> notification,
                   Manner manner)
    : engine_(engine),
      target_(std::move(target)),
      requests_(std::move(requests)),
      notification_(std::move(notification)),
      manner_(manner),
      round_limit_(std::max(settings.max_pending_tasks / kRoundsInQueue, 1U)),
      view_(target_->view()),
      deadline_(begun_ + settings.transfer_timeout),
      tasks_(requests_.size()),
      waiting_(requests_.size()),
      backoff_(100us, 50ms) {
  std::iota(waiting_.begin(), waiting_.end(), 0);
}

Transfer::~Transfer() {
  if (batch_ != 0) engine_.freeBatch(batch_);
}

Status Transfer::start() {
  advance();
  return refused_ ? failure_ : Status();
}

TransferStatus Transfer::poll(std::size_t task) {
  TransferStatus status;
  if (!notification_ && tasks_[task].state == PENDING) {
    // One task is far cheaper to ask about than its round.
    engine_.getTransferStatus(batch_, tasks_[task].place, status);
    if (status.s == PENDING || status.s == COMPLETED) return status;
  }
  if (notification_ || !isTerminal(tasks_[task].state)) advance();

  status.s = tasks_[task].state;
  if (notification_ && ended_) status.s = failure_.ok() ? COMPLETED : FAILED;
  if (!isTerminal(status.s) || (notification_ && !ended_)) return {PENDING, 0};
  return {status.s, status.s == COMPLETED ? requests_[task].length : 0};
}

Status Transfer::await(const Interrupted& interrupted) {
  TimePoint next_question = now() + kInterruptPeriod;
  for (;;) {
    const std::uint64_t rings = bell_->rings();
    advance();
    if (ended_) return failure_;
    const TimePoint moment = now();
    if (moment >= next_question) {
      next_question = moment + kInterruptPeriod;
      if (!canceled_ && interrupted && interrupted()) cancel();
      continue;
    }
    TimePoint limit = manner_ == Manner::kAwaited ? next_question : moment + kUnwokenPollPeriod;
    if (batch_ == 0 && !lookup_) limit = std::min(limit, paused_until_);
    bell_->wait(rings, limit);
  }
}

void Transfer::cancel() {
  canceled_ = true;
  if (batch_ != 0) engine_.cancelTransfer(batch_);
}

void Transfer::advance() {
  while (!ended_ && step()) {
  }
}

bool Transfer::step() {
  if (batch_ != 0) return collectRound();
  if (waiting_.empty()) {
    ended_ = true;
  } else if (canceled_) {
    failWaiting(interruptedStatus());
  } else if (now() >= deadline_) {
    failWaiting(Status::Timeout(
        trouble_.ok() ? fmt::format("timeout: {} did not answer in time", target_->name())
                      : "timeout: every attempt failed, the last with " + trouble_.message()));
  } else if (lookup_) {
    return adoptLookup();
  } else if (!view_) {
    lookUp(begun_);
  } else if (now() < paused_until_) {
    return false;
  } else {
    submitRound();
  }
  return true;
}

void Transfer::submitRound() {
  const std::size_t count = std::min(waiting_.size(), round_limit_);
  const Duration time_left = std::max(deadline_ - now(), Duration(1));
  std::vector<Request> requests(count);
  for (std::size_t place = 0; place < count; ++place) {
    requests[place] = requests_[waiting_[place]];
    requests[place].target_id = view_->handle();
    requests[place].timeout = time_left;
  }

  Closure wake;
  if (manner_ == Manner::kAwaited) wake = [bell = bell_] { bell->ring(); };
  const BatchID batch = engine_.allocateBatch(count, std::move(wake));
  const bool notifies = notification_ && count == waiting_.size() && failure_.ok();
  const Status status = notifies ? engine_.submitTransfer(batch, requests, *notification_)
                                 : engine_.submitTransfer(batch, requests);
  if (status.ok()) {
    batch_ = batch;
    round_.assign(waiting_.begin(), waiting_.begin() + count);
    waiting_.erase(waiting_.begin(), waiting_.begin() + count);
    for (std::size_t place = 0; place < count; ++place) tasks_[round_[place]] = {PENDING, place};
    return;
  }
  engine_.freeBatch(batch);
  if (status.code() == Status::Code::kTooManyRequests) return pause(status);
  if (status.code() == Status::Code::kInvalidArgument && viewPredatesCall() &&
      view_->straddledBy(requests)) {
    return lookUp(begun_);
  }
  refused_ = true;
  // The engine numbers the requests within their round.
  const std::size_t first = waiting_.front();
  failWaiting(first == 0 ? status : status.withContext(fmt::format("from request {} on", first)));
}

bool Transfer::collectRound() {
  TransferStatus total;
  if (engine_.progressBatch(batch_, total).ok() && !isTerminal(total.s)) return false;

  bool all_completed = true;
  std::vector<TransferStatus> statuses(round_.size(), total);
  if (total.s != COMPLETED) engine_.getTransferStatus(batch_, statuses);
  for (std::size_t place = 0; place < round_.size(); ++place) {
    if (statuses[place].s == COMPLETED) {
      tasks_[round_[place]].state = COMPLETED;
      continue;
    }
    all_completed = false;
    TaskReport report;
    engine_.getTaskReport(batch_, place, report);
    judge(round_[place], report);
  }
  if (all_completed && total.s != COMPLETED) {
    // The notification failed. It may have arrived all the same, so it is not sent again.
    failure_ = engine_.waitTransferCompletion(batch_);
    if (!canceled_) target_->lookUp(begun_);
  }
  engine_.freeBatch(std::exchange(batch_, 0));
  return true;
}

void Transfer::judge(std::size_t task, const TaskReport& report) {
  if (mayBeOutOfDate(report.reason) && viewPredatesCall()) {
    if (!lookup_) lookUp(begun_);
  } else if (mayPass(report)) {
    if (now() >= paused_until_) pause(Status::Unavailable(toString(report)));
  } else {
    return fail(task, Status::Unavailable(toString(report)));
  }
  tasks_[task].state = INITIAL;
  waiting_.push_back(task);
}

void Transfer::lookUp(TimePoint since) {
  lookup_ = target_->lookUp(since);
  lookup_->tell(bell_);
}

bool Transfer::adoptLookup() {
  std::optional<Lookup::Answer> answer = lookup_->answer();
  if (!answer) return false;
  lookup_.reset();
  if (answer->view && view_ && answer->view->fencedSince(*view_)) {
    answer->status = fencedStatus(target_->name());
  }
  if (!answer->status.ok()) {
    failWaiting(answer->status);
    return true;
  }

  const auto too_close = [&](std::size_t task) {
    return ageOfTarget(*answer->view, task) == View::Age::kTooClose;
  };
  if (++answers_ < View::kMostAnswers && std::ranges::any_of(waiting_, too_close)) {
    lookUp(now());
    return true;
  }

  view_ = std::move(answer->view);
  std::erase_if(waiting_, [this](std::size_t task) {
    const View::Age age = ageOfTarget(*view_, task);
    if (age == View::Age::kNewer) {
      fail(task, Status::Unavailable(fmt::format(
                     "stale: {} restarted, or registered that memory anew, during the call",
                     target_->name())));
    } else if (age == View::Age::kAbsent) {
      // The engine would ask the peer again, and take whatever had appeared there meanwhile.
      fail(task,
           Status::InvalidArgument(fmt::format("out_of_range: {} has no buffer at {:#x}",
                                               target_->name(), requests_[task].target_offset)));
    }
    return tasks_[task].state == FAILED;
  });
  return true;
}

View::Age Transfer::ageOfTarget(const View& view, std::size_t task) const {
  const Request& request = requests_[task];
  return request.length == 0 ? view.ageOfProcess(begun_)
                             : view.ageOfMemory(request.target_offset, begun_);
}

void Transfer::pause(Status trouble) {
  trouble_ = std::move(trouble);
  paused_until_ = now() + backoff_.wait();
  backoff_.grow();
}

void Transfer::fail(std::size_t task, const Status& cause) {
  tasks_[task].state = FAILED;
  if (!failure_.ok()) return;
  failure_ = {cause.code(), fmt::format("{}, in request {}", cause.message(), task)};
}

void Transfer::failWaiting(const Status& cause) {
  for (const std::size_t task : std::exchange(waiting_, {})) tasks_[task].state = FAILED;
  if (failure_.ok()) failure_ = cause;
}

}  // namespace moonquake::bindings
