// A stretch of a node's memory that is registered as a whole, always at the same address.
#pragma once

#include "harness/workload/slot.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

namespace moonquake::harness {

class Region {
 public:
  enum class State : std::uint8_t {
    kAbsent,  ///< Poisoned, and watched.
    kRegistered,
    kWithdrawing,  ///< Its node has asked for it back, and has had no answer yet.
  };

  Region(SlotContext& context, NodeIndex node, std::span<std::byte> memory)
      : context_(context), node_(node), memory_(memory) {}

  std::span<std::byte> memory() const { return memory_; }
  State state() const { return state_; }
  /// Counts its registrations, over all of the node's lives.
  std::uint64_t generation() const { return generation_; }
  /// Whether that registration is the present one, and nobody has asked for it back.
  bool stands(std::uint64_t generation) const {
    return state_ == State::kRegistered && generation_ == generation;
  }
  /// Whether an engine may still touch it by right of that registration.
  bool reachable(std::uint64_t generation) const {
    return state_ != State::kAbsent && generation_ == generation;
  }

  /// When its last registration ceased to stand, or its node last started.
  TimePoint vacated() const { return vacated_; }
  void markVacated() { vacated_ = context_.history.now(); }

  Slot& addSlot(Place place, std::size_t offset, std::size_t size);

  /// Just before it is registered: fills it with bytes that name the new registration.
  void renew();
  void beginWithdrawal();
  /// The instant that it is given back.
  void poison();
  void audit();

 private:
  Stamp background() const;
  void enter(State state);

  SlotContext& context_;
  NodeIndex node_;
  std::span<std::byte> memory_;
  State state_ = State::kAbsent;
  std::uint64_t generation_ = 0;
  TimePoint vacated_{};
  std::deque<Slot> slots_;
};

}  // namespace moonquake::harness
