#include "bindings/common/target.h"

#include <utility>

namespace moonquake::bindings {

Status interruptedStatus() { return Status::Unavailable("canceled: the call was interrupted"); }

Status fencedStatus(const std::string& peer) {
  return Status::Unavailable("fenced: " + peer + " has fenced this engine; open its segment again");
}

std::optional<Lookup::Answer> Lookup::answer() const {
  const Lock lock(mutex_);
  return answer_;
}

void Lookup::tell(std::shared_ptr<Bell> bell) {
  const Lock lock(mutex_);
  if (!answer_) bells_.push_back(std::move(bell));
}

Lookup::Answer Lookup::await(const Interrupted& interrupted) {
  const auto bell = std::make_shared<Bell>();
  tell(bell);
  for (;;) {
    if (std::optional<Answer> given = answer()) return std::move(*given);
    bell->wait(0, now() + kInterruptPeriod);
    if (bell->rings() == 0 && interrupted && interrupted()) return {interruptedStatus()};
  }
}

void Lookup::finish(Answer answer) {
  const Lock lock(mutex_);
  answer_ = std::move(answer);
  for (const auto& bell : std::exchange(bells_, {})) bell->ring();
}

Target::Target(TransferEngine& engine, std::string name) : engine_(engine), name_(std::move(name)) {
  if (name_ == engine.getSegmentName()) {
    // It is always current, so it counts as asked after any call.
    view_ = std::make_shared<View>(engine, LOCAL_SEGMENT_ID, TimePoint::max());
  }
}

std::shared_ptr<const View> Target::view() const {
  const Lock lock(mutex_);
  return view_;
}

std::shared_ptr<Lookup> Target::lookUp(TimePoint since) {
  std::shared_ptr<Lookup> lookup;
  {
    const Lock lock(mutex_);
    lookup = latest_.lock();
    if (lookup && lookup->begun() >= since) return lookup;
    latest_ = lookup = std::make_shared<Lookup>();
  }
  ask(lookup, false);
  return lookup;
}

std::shared_ptr<Lookup> Target::open() {
  auto lookup = std::make_shared<Lookup>();
  ask(lookup, true);
  return lookup;
}

void Target::ask(const std::shared_ptr<Lookup>& lookup, bool past_fence) {
  engine_.openSegment(name_, [self = shared_from_this(), lookup, past_fence, asked = now()](
                                 const Status& status, SegmentID handle) {
    if (!status.ok()) return lookup->finish({status});
    lookup->finish(self->adopt(std::make_shared<View>(self->engine_, handle, asked), past_fence));
  });
}

Lookup::Answer Target::adopt(std::shared_ptr<const View> view, bool past_fence) {
  const Lock lock(mutex_);
  if (view_ && view->fencedSince(*view_) && !past_fence) return {fencedStatus(name_)};
  // Answers come in the order in which the peer gave them, so the last is the newest.
  view_ = view;
  return {Status(), std::move(view)};
}

}  // namespace moonquake::bindings
