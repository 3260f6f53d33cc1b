// A range of a node's memory that holds slots and is registered as a whole, always at the same
// address.
#pragma once

#include "harness/workload/slot.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

namespace moonquake::harness {

class SlotRegion {
 public:
  enum class State : std::uint8_t {
    kUnregistered,  ///< The memory is poisoned, and any change to it is corruption.
    kRegistered,
    kUnregistering,  ///< Its node has asked to unregister it, and the call has not finished.
  };

  SlotRegion(SlotContext& context, NodeIndex node, std::span<std::byte> memory)
      : context_(context), node_(node), memory_(memory) {}

  std::span<std::byte> memory() const { return memory_; }
  State state() const { return state_; }
  /// The number of times that it has been registered, over all of the node's incarnations.
  std::uint64_t generation() const { return generation_; }
  /// Whether that registration is the current one, and is not being unregistered.
  bool isCurrent(std::uint64_t generation) const {
    return state_ == State::kRegistered && generation_ == generation;
  }
  /// Whether an engine may still access the memory through that registration.
  bool reachable(std::uint64_t generation) const {
    return state_ != State::kUnregistered && generation_ == generation;
  }

  /// When its last registration began to be unregistered, or its node last started.
  TimePoint lastUnregistered() const { return last_unregistered_; }
  void markUnregistered() { last_unregistered_ = context_.history.now(); }

  Slot& addSlot(SlotLocation location, std::size_t offset, std::size_t size);

  /// Call it just before registering. It fills the region with a pattern that identifies the new
  /// registration.
  void beginRegistration();
  void beginUnregistration();
  /// Call it at the instant that the engine has released the memory.
  void poison();
  void verify();

 private:
  PatternTag background() const;
  void enter(State state);

  SlotContext& context_;
  NodeIndex node_;
  std::span<std::byte> memory_;
  State state_ = State::kUnregistered;
  std::uint64_t generation_ = 0;
  TimePoint last_unregistered_{};
  std::deque<Slot> slots_;
};

}  // namespace moonquake::harness
