#include "harness/workload/link.h"

#include <algorithm>

namespace moonquake::harness {

Link::Link(App& app, const Lane& lane, Closure on_open)
    : app_(app),
      lane_(lane),
      on_open_(std::move(on_open)),
      retry_timer_(app.executor().makeTimer([this] { open(); })) {
  app_.post([this] { open(); });
}

void Link::replace(SegmentID id) {
  if (!handle_ || handle_->id != id || app_.stopping()) return;
  close();
  open();
}

void Link::close() {
  if (handle_) app_.insist("closeSegment", app_.engine().closeSegment(handle_->id));
  handle_.reset();
}

bool Link::ready() {
  if (!handle_ || &lane_.source != &lane_.target) return handle_.has_value();
  const Region& buffer = lane_.target.served;
  if (buffer.state() != Region::State::kRegistered) {
    replace(handle_->id);
    return false;
  }
  handle_->generation = buffer.generation();
  handle_->certain = true;
  return true;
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
                       generation = buffer.generation(),
                       fences = lane_.fences_ended](const Status& status, SegmentID id) {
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
      handle_ = {id, buffer.generation(), opening.registered.value_or(false), fences};
      // A handle from during a fence may outlive it, and write into slots that are being reused.
      if (opening.shows_buffer && fences == lane_.fences_begun) {
        backoff_.reset();
        return on_open_();
      }
      close();
    }
    retry_timer_->arm(app_.history().now() + backoff_.next());
  };
  app_.engine().openSegment(app_.segmentName(lane_.target.index),
                            app_.reply("openSegment", opened));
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
