#include "harness/workload/slot_region.h"

namespace moonquake::harness {

Slot& Region::addSlot(Place place, std::size_t offset, std::size_t size) {
  return slots_.emplace_back(context_, place, memory_.subspan(offset, size), background());
}

void Region::renew() {
  ++generation_;
  enter(State::kRegistered);
}

void Region::beginWithdrawal() {
  if (state_ != State::kRegistered) return;
  state_ = State::kWithdrawing;
  markVacated();
}

void Region::poison() {
  beginWithdrawal();
  if (state_ != State::kAbsent) enter(State::kAbsent);
}

void Region::audit() {
  for (Slot& slot : slots_) slot.audit();
}

Stamp Region::background() const {
  return {.kind = state_ == State::kAbsent ? Stamp::Kind::kPoison : Stamp::Kind::kBlank,
          .owner = static_cast<std::uint32_t>(node_),
          .number = generation_};
}

void Region::enter(State state) {
  state_ = state;
  for (Slot& slot : slots_) slot.wipe(background());
}

}  // namespace moonquake::harness
