#include "harness/workload/target_slots.h"

#include <algorithm>

#include "harness/workload/flow_pair.h"

namespace moonquake::harness {

Slot& Berth::slot(std::size_t task, Request::OpCode op) {
  if (task == slots_.size()) {
    const LaneLayout& layout = lane_.layout;
    const Place place{.node = lane_.target.index,
                      .lane = lane_.index,
                      .slot = index_ * lane_.flow.batch.high + task,
                      .served = true,
                      .shared = lane_.flow.shares_slots,
                      .packed = lane_.flow.packs_remote};
    const LaneLayout::Stretch stretch = layout.slot(task, place.packed);
    const std::size_t offset = lane_.served_offset + index_ * layout.seat_bytes + stretch.offset;
    const auto add = [&](std::size_t half) {
      return &lane_.target.served.addSlot(place, offset + half * layout.local_bytes, stretch.size);
    };
    Pair& pair = slots_.emplace_back();
    if (lane_.flow.op != FlowOp::kRead) pair.written = add(0);
    if (lane_.flow.op != FlowOp::kWrite) pair.read = add(pair.written == nullptr ? 0 : 1);
  }
  return *(op == Request::WRITE ? slots_[task].written : slots_[task].read);
}

bool Berth::quiet() const {
  return std::ranges::all_of(
      slots_, [](const Pair& pair) { return pair.written == nullptr || pair.written->defined(); });
}

void Berth::reclaim() {
  for (const Pair& pair : slots_) {
    for (Slot* slot : {pair.written, pair.read}) {
      if (slot != nullptr) slot->wipe(Stamp::reclaimed(lane_.target.index));
    }
  }
}

}  // namespace moonquake::harness
