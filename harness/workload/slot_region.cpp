#include "harness/workload/slot_region.h"

namespace moonquake::harness {

Slot& SlotRegion::addSlot(SlotLocation location, std::size_t offset, std::size_t size) {
  return slots_.emplace_back(context_, location, memory_.subspan(offset, size), background());
}

void SlotRegion::beginRegistration() {
  ++generation_;
  enter(State::kRegistered);
}

void SlotRegion::beginUnregistration() {
  if (state_ != State::kRegistered) return;
  state_ = State::kUnregistering;
  markUnregistered();
}

void SlotRegion::poison() {
  beginUnregistration();
  if (state_ != State::kUnregistered) enter(State::kUnregistered);
}

void SlotRegion::verify() {
  for (Slot& slot : slots_) slot.verify();
}

PatternTag SlotRegion::background() const {
  return {.kind = state_ == State::kUnregistered ? PatternTag::Kind::kPoison
                                                 : PatternTag::Kind::kFiller,
          .owner = static_cast<std::uint32_t>(node_),
          .number = generation_};
}

void SlotRegion::enter(State state) {
  state_ = state;
  for (Slot& slot : slots_) slot.wipe(background());
}

}  // namespace moonquake::harness
