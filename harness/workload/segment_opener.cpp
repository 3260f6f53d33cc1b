#include "harness/workload/segment_opener.h"

#include <algorithm>

#include "harness/workload/promise_time_bounds.h"

namespace moonquake::harness {
namespace {

/// In a live run, the addresses of such slots can be learned only from the target's segment
/// description.
bool hasRemoteAddresses(const RunHistory& history, const WorkloadNode& target) {
  return history.onRealClock() &&
         (target.settings.exports_slots || target.settings.serves_file || target.settings.on_gpu);
}

}  // namespace

SegmentOpener::SegmentOpener(WorkloadApp& app, FlowPair& flow_pair, Closure on_open)
    : app_(app),
      flow_pair_(flow_pair),
      by_name_(flow_pair.flow.by_name && flow_pair.source.capabilities.has_named_segments),
      on_open_(std::move(on_open)),
      retry_timer_(app.executor().makeTimer([this] { handle_ ? on_open_() : open(); })) {
  app_.post([this] { open(); });
}

void SegmentOpener::reopen() {
  if (app_.stopping()) return;
  retry_timer_->cancel();
  close();
  open();
}

void SegmentOpener::close() {
  if (!by_name_) app_.expectOk("closeSegment", app_.engine().closeSegment(handle_->id));
  handle_.reset();
}

bool SegmentOpener::targetStillRunning(const SegmentHandleRecord& handle) const {
  return flow_pair_.target.app != nullptr && flow_pair_.target.incarnation == handle.incarnation;
}

bool SegmentOpener::ready() {
  if (!handle_) return false;
  const SlotRegion& buffer = flow_pair_.target.served_region;
  const bool registered = buffer.state() == SlotRegion::State::kRegistered;
  if (&flow_pair_.source == &flow_pair_.target) {
    handle_->generation = buffer.generation();
    handle_->generation_certain = true;
    if (!registered) reopen();
    return registered;
  }
  if (!handle_->follows_target) return true;
  if (targetStillRunning(*handle_)) {
    if (registered) backoff_.reset();
    if (!registered) retry_timer_->arm(app_.history().now() + backoff_.next());
    return registered;
  }
  // The application has not been told that the target died, so it keeps using the old addresses.
  if (engine_knows_buffer_) return true;
  reopen();
  return false;
}

std::uint64_t SegmentOpener::generation() const {
  if (!flow_pair_.source.capabilities.handles_pin_registrations)
    return flow_pair_.target.served_region.generation();
  if (!handle_->follows_target) return handle_->generation;
  return targetStillRunning(*handle_) ? flow_pair_.target.served_region.generation() : 0;
}

bool SegmentOpener::wasCurrent(const TaskRecord& task,
                               const SegmentHandleRecord& used_handle) const {
  const SlotRegion& buffer = flow_pair_.target.served_region;
  if (task.out_of_range || !used_handle.generation_certain ||
      used_handle.fences != flow_pair_.fences_begun || !buffer.isCurrent(task.generation)) {
    return false;
  }
  const bool as_opened = used_handle.generation == task.generation;
  if (!flow_pair_.source.capabilities.handles_pin_registrations)
    return as_opened && handle_ && handle_->id == used_handle.id;
  if (!used_handle.follows_target) return true;
  if (!by_name_ && !as_opened) return false;
  if (task.report.reason != FailureReason::kStale) return true;
  // The engine has to treat the buffer as newer than the task if no reply was fast enough to prove
  // that the previous registration was already gone. No reply can have taken longer than the task
  // did.
  const RunHistory& history = app_.history();
  const Duration slack =
      history.onRealClock() ? kDeadlineGrace + history.lag() - task.lag : -kReplacementTolerance;
  const Duration task_duration = task.ended - task.submitted;
  return task_duration + task_duration / 1000 + slack <= task.submitted - buffer.lastUnregistered();
}

void SegmentOpener::onEnded(const TaskRecord& task, const SegmentHandleRecord& used_handle) {
  if (!handle_ || handle_->id != used_handle.id || task.state != TaskRecord::State::kStatusRead)
    return;
  if (by_name_ &&
      (handle_->incarnation != used_handle.incarnation || handle_->fences != used_handle.fences))
    return;
  if (task.completed()) {
    engine_knows_buffer_ = true;
    return;
  }
  const FailureReason reason = task.report.reason;
  // If the engine gives no reason, any failure may mean that the handle is stale.
  bool reopens =
      !flow_pair_.source.capabilities.reports_failure_reasons || reason == FailureReason::kFenced;
  if (!by_name_) {
    reopens |= reason == FailureReason::kStale;
  } else if (!targetStillRunning(used_handle)) {
    reopens |= reason == FailureReason::kStale || reason == FailureReason::kOutOfRange;
  }
  if (reopens) reopen();
}

void SegmentOpener::open() {
  if (app_.stopping()) return;
  const SlotRegion& buffer = flow_pair_.target.served_region;
  const bool out_of_band = !flow_pair_.source.capabilities.lists_peer_buffers;
  if (out_of_band && buffer.state() != SlotRegion::State::kRegistered) {
    return retry_timer_->arm(app_.history().now() + backoff_.next());
  }
  const auto opened =
      [this, &buffer, out_of_band, called = app_.history().now(), state = buffer.state(),
       generation = buffer.generation(), fences = flow_pair_.fences_ended,
       incarnation = flow_pair_.target.incarnation](const Status& status, SegmentID id) {
        if (by_name_) named_segment_ = id;
        if (app_.stopping()) return;
        if (status.ok()) {
          const bool unchanged = buffer.state() == state && buffer.generation() == generation;
          SegmentOpenRecord open_record{.flow_pair = flow_pair_.index,
                                        .called = called,
                                        .shows_buffer = out_of_band ? unchanged : showsBuffer(id)};
          if (unchanged && state != SlotRegion::State::kUnregistering) {
            open_record.registered = state == SlotRegion::State::kRegistered;
          }
          app_.history().publish(&RunObserver::onSegmentOpened, open_record);
          flow_pair_.last_opened = called;
          onOpened(id, open_record, fences, incarnation == flow_pair_.target.incarnation);
        }
        if (!handle_) return retry_timer_->arm(app_.history().now() + backoff_.next());
        backoff_.reset();
        on_open_();
      };
  const std::string name = app_.segmentName(flow_pair_.target.index);
  if (by_name_) {
    app_.engine().openByName(name, named_segment_, app_.trackCallback("reopenSegment", opened));
  } else {
    app_.engine().openSegment(name, app_.trackCallback("openSegment", opened));
  }
}

void SegmentOpener::onOpened(SegmentID id, const SegmentOpenRecord& open_record,
                             std::uint64_t fences, bool same_incarnation) {
  const RunHistory& history = app_.history();
  const WorkloadNode& target = flow_pair_.target;
  SegmentHandleRecord& handle = handle_.emplace(
      SegmentHandleRecord{.id = id,
                          .generation = target.served_region.generation(),
                          .generation_certain = open_record.registered.value_or(false),
                          .fences = fences,
                          .incarnation = target.incarnation});
  const bool remote = &flow_pair_.source != &target;
  const bool may_be_early = remote && flow_pair_.source.capabilities.lists_peer_buffers &&
                            !hasRemoteAddresses(history, target);
  const bool registers_late = history.scenario().nodes[target.index].register_after > Duration(0);
  const bool early = may_be_early && !open_record.shows_buffer &&
                     (by_name_ || (registers_late && open_record.registered == false));
  if (early) ++handle.generation;
  if (early || (by_name_ && remote)) handle.follows_target = handle.generation_certain = true;
  engine_knows_buffer_ = open_record.shows_buffer || !by_name_;

  // A handle that was opened during a fence may survive it, and write into slots that are being
  // reused.
  const bool usable = (open_record.shows_buffer || early) && fences == flow_pair_.fences_begun &&
                      (same_incarnation || !handle.follows_target);
  if (!usable) close();
}

bool SegmentOpener::showsBuffer(SegmentID id) const {
  SegmentInfo info;
  app_.expectOk("getSegmentInfo", app_.engine().getSegmentInfo(id, info));
  const auto memory = flow_pair_.target.served_region.memory();
  return std::ranges::any_of(info.buffers, [&](const SegmentInfo::Buffer& buffer) {
    return buffer.base == reinterpret_cast<std::uint64_t>(memory.data()) &&
           buffer.length == memory.size();
  });
}

}  // namespace moonquake::harness
