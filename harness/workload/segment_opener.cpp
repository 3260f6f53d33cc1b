#include "harness/workload/segment_opener.h"

#include <algorithm>

#include "harness/workload/promise_time_bounds.h"

namespace moonquake::harness {
namespace {

/// In a live run such slots have addresses that only a description of the target gives.
bool liesElsewhere(const History& history, const Member& target) {
  return history.onRealClock() &&
         (target.tuning.shm || servesFile(history.scenario(), target.index) ||
          history.scenario().nodes[target.index].on_gpu);
}

}  // namespace

Link::Link(App& app, Lane& lane, Closure on_open)
    : app_(app),
      lane_(lane),
      by_name_(lane.flow.by_name && !lane.source.tuning.library),
      on_open_(std::move(on_open)),
      retry_timer_(app.executor().makeTimer([this] { handle_ ? on_open_() : open(); })) {
  app_.post([this] { open(); });
}

void Link::replace() {
  if (app_.stopping()) return;
  retry_timer_->cancel();
  close();
  open();
}

void Link::close() {
  if (!by_name_) app_.insist("closeSegment", app_.engine().closeSegment(handle_->id));
  handle_.reset();
}

bool Link::targetLivesOn(const Handle& handle) const {
  return lane_.target.app != nullptr && lane_.target.lives == handle.life;
}

bool Link::ready() {
  if (!handle_) return false;
  const Region& buffer = lane_.target.served;
  const bool registered = buffer.state() == Region::State::kRegistered;
  if (&lane_.source == &lane_.target) {
    handle_->generation = buffer.generation();
    handle_->certain = true;
    if (!registered) replace();
    return registered;
  }
  if (!handle_->follows) return true;
  if (targetLivesOn(*handle_)) {
    if (registered) backoff_.reset();
    if (!registered) retry_timer_->arm(app_.history().now() + backoff_.next());
    return registered;
  }
  // Nobody has told the application of the death, so it goes on with the old addresses.
  if (engine_knows_buffer_) return true;
  replace();
  return false;
}

std::uint64_t Link::generation() const {
  if (lane_.source.tuning.library) return lane_.target.served.generation();
  if (!handle_->follows) return handle_->generation;
  return targetLivesOn(*handle_) ? lane_.target.served.generation() : 0;
}

bool Link::wasCurrent(const Task& task, const Handle& through) const {
  const Region& buffer = lane_.target.served;
  if (task.astray || !through.certain || through.fences != lane_.fences_begun ||
      !buffer.stands(task.generation)) {
    return false;
  }
  const bool as_opened = through.generation == task.generation;
  if (lane_.source.tuning.library) return as_opened && handle_ && handle_->id == through.id;
  if (!through.follows) return true;
  if (!by_name_ && !as_opened) return false;
  if (task.report.reason != FailureReason::kStale) return true;
  // The engine must take the buffer for newer than the task if no answer was quick enough to show
  // that its predecessor had gone, and no answer took longer than the task did.
  const History& history = app_.history();
  const Duration slack =
      history.onRealClock() ? kGrace + history.lag() - task.lag : -kReplacementTolerance;
  const Duration life = task.ended - task.submitted;
  return life + life / 1000 + slack <= task.submitted - buffer.vacated();
}

void Link::onEnded(const Task& task, const Handle& through) {
  if (!handle_ || handle_->id != through.id || task.fate != Task::Fate::kRead) return;
  if (by_name_ && (handle_->life != through.life || handle_->fences != through.fences)) return;
  if (task.completed()) {
    engine_knows_buffer_ = true;
    return;
  }
  const FailureReason reason = task.report.reason;
  // A library gives no reason.
  bool reopens = lane_.source.tuning.library || reason == FailureReason::kFenced;
  if (!by_name_) {
    reopens |= reason == FailureReason::kStale;
  } else if (!targetLivesOn(through)) {
    reopens |= reason == FailureReason::kStale || reason == FailureReason::kOutOfRange;
  }
  if (reopens) replace();
}

void Link::open() {
  if (app_.stopping()) return;
  const Region& buffer = lane_.target.served;
  // A library's caller hears of the peer's name and buffer out of band, once there is one.
  const bool told = lane_.source.tuning.library;
  if (told && buffer.state() != Region::State::kRegistered) {
    return retry_timer_->arm(app_.history().now() + backoff_.next());
  }
  const auto opened = [this, &buffer, told, called = app_.history().now(), state = buffer.state(),
                       generation = buffer.generation(), fences = lane_.fences_ended,
                       life = lane_.target.lives](const Status& status, SegmentID id) {
    if (by_name_) named_segment_ = id;
    if (app_.stopping()) return;
    if (status.ok()) {
      const bool unchanged = buffer.state() == state && buffer.generation() == generation;
      Opening opening{.lane = lane_.index,
                      .called = called,
                      .shows_buffer = told ? unchanged : showsBuffer(id)};
      if (unchanged && state != Region::State::kWithdrawing) {
        opening.registered = state == Region::State::kRegistered;
      }
      app_.history().tell(&Witness::opened, opening);
      lane_.last_opened = called;
      onOpened(id, opening, fences, life == lane_.target.lives);
    }
    if (!handle_) return retry_timer_->arm(app_.history().now() + backoff_.next());
    backoff_.reset();
    on_open_();
  };
  const std::string name = app_.segmentName(lane_.target.index);
  if (by_name_) {
    app_.engine().openByName(name, named_segment_, app_.reply("reopenSegment", opened));
  } else {
    app_.engine().openSegment(name, app_.reply("openSegment", opened));
  }
}

void Link::onOpened(SegmentID id, const Opening& opening, std::uint64_t fences, bool same_life) {
  const History& history = app_.history();
  const Member& target = lane_.target;
  Handle& handle = handle_.emplace(Handle{.id = id,
                                          .generation = target.served.generation(),
                                          .certain = opening.registered.value_or(false),
                                          .fences = fences,
                                          .life = target.lives});
  const bool remote = &lane_.source != &target;
  const bool may_be_early =
      remote && !lane_.source.tuning.library && !liesElsewhere(history, target);
  const bool registers_late = history.scenario().nodes[target.index].register_after > Duration(0);
  const bool early = may_be_early && !opening.shows_buffer &&
                     (by_name_ || (registers_late && opening.registered == false));
  if (early) ++handle.generation;
  if (early || (by_name_ && remote)) handle.follows = handle.certain = true;
  engine_knows_buffer_ = opening.shows_buffer || !by_name_;

  // A handle from during a fence may outlive it, and write into slots that are being reused.
  const bool usable = (opening.shows_buffer || early) && fences == lane_.fences_begun &&
                      (same_life || !handle.follows);
  if (!usable) close();
}

bool Link::showsBuffer(SegmentID id) const {
  SegmentInfo info;
  app_.insist("getSegmentInfo", app_.engine().getSegmentInfo(id, info));
  const auto memory = lane_.target.served.memory();
  return std::ranges::any_of(info.buffers, [&](const SegmentInfo::Buffer& buffer) {
    return buffer.base == reinterpret_cast<std::uint64_t>(memory.data()) &&
           buffer.length == memory.size();
  });
}

}  // namespace moonquake::harness
