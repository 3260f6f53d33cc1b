// Decides whether a single-stepped thread is in a loop that changes nothing: after a whole round,
// its registers and all the memory that it accessed are as before.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace moonquake::lockstep {

/// It covers the general, x87 and SSE registers.
std::uint64_t hashRegisters(const ucontext_t& context);

class IdleLoopCheck {
 public:
  enum class Result : std::uint8_t { kUndecided, kIdle, kBusy };

  void start(const ucontext_t& context, long max_steps);
  /// Takes the state after each instruction. kIdle comes at the round's lowest address, wherever
  /// the check started.
  Result step(const ucontext_t& context);

 private:
  enum class Phase : std::uint8_t { kFindingRound, kGoingToLowest, kComparing };
  /// An instruction's address, and the hash of the registers there.
  using State = std::array<std::uint64_t, 2>;

  /// Returns false if there is no room.
  bool addLines(std::uintptr_t address);
  std::uint64_t hashMemory(std::uintptr_t stack_pointer) const;

  Phase phase_ = Phase::kFindingRound;
  long steps_left_ = 0;
  State first_{};
  State lowest_{};
  std::uint64_t memory_hash_ = 0;
  std::uintptr_t lowest_stack_pointer_ = 0;
  std::size_t line_count_ = 0;
  /// The cache lines that the loop may have written, in order.
  std::array<std::uintptr_t, 4096> lines_{};
};

}  // namespace moonquake::lockstep
