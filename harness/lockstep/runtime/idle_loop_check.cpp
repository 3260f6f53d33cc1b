#include "harness/lockstep/runtime/idle_loop_check.h"

#include <algorithm>
#include <span>

#include "engine/util/random.h"
#include "harness/lockstep/runtime/store_addresses.h"
#include "harness/lockstep/scheduler/raw_syscall.h"

namespace moonquake::lockstep {
namespace {

constexpr std::uintptr_t kLineBytes = 64;
constexpr std::uintptr_t kRedZoneBytes = 128;
/// The trap's own frames take at most this much, below the red zone.
constexpr std::uintptr_t kTrapFrameBytes = 16 << 10;

}  // namespace

std::uint64_t hashRegisters(const ucontext_t& context) {
  std::uint64_t hash = 0;
  const auto add = [&hash](std::uint64_t word) { hash = Random(hash + word).next(); };
  for (int i = REG_R8; i <= REG_RIP; ++i) add(context.uc_mcontext.gregs[i]);
  for (const auto& x87 : context.uc_mcontext.fpregs->_st) {
    for (const auto part : x87.significand) add(part);
  }
  for (const auto& sse : context.uc_mcontext.fpregs->_xmm) {
    for (const auto part : sse.element) add(part);
  }
  return hash;
}

void IdleLoopCheck::start(const ucontext_t& context, long max_steps) {
  phase_ = Phase::kFindingRound;
  steps_left_ = max_steps;
  first_ = lowest_ = {static_cast<std::uint64_t>(context.uc_mcontext.gregs[REG_RIP]),
                      hashRegisters(context)};
  lowest_stack_pointer_ = UINTPTR_MAX;
  line_count_ = 0;
}

IdleLoopCheck::Result IdleLoopCheck::step(const ucontext_t& context) {
  const auto& registers = context.uc_mcontext.gregs;
  const std::uintptr_t stack_pointer = registers[REG_RSP];
  lowest_stack_pointer_ = std::min(lowest_stack_pointer_, stack_pointer);
  const StoreAddresses stores = possibleStores(context);
  for (const std::uintptr_t address : std::span(stores.addresses).first(stores.count)) {
    if (!addLines(address)) return Result::kBusy;
  }
  const State state{static_cast<std::uint64_t>(registers[REG_RIP]), hashRegisters(context)};
  if (phase_ == Phase::kFindingRound) {
    lowest_ = std::min(lowest_, state);
    if (state == first_) phase_ = Phase::kGoingToLowest;
  }
  if (phase_ != Phase::kFindingRound && state == lowest_) {
    const std::uint64_t hash = hashMemory(stack_pointer);
    if (phase_ == Phase::kComparing) return hash == memory_hash_ ? Result::kIdle : Result::kBusy;
    memory_hash_ = hash;
    phase_ = Phase::kComparing;
  }
  return --steps_left_ > 0 ? Result::kUndecided : Result::kBusy;
}

bool IdleLoopCheck::addLines(std::uintptr_t address) {
  const std::uintptr_t count = (address % kLineBytes + kMaxStoreBytes - 1) / kLineBytes + 1;
  for (std::uintptr_t i = 0; i < count; ++i) {
    const std::uintptr_t line = (address / kLineBytes + i) * kLineBytes;
    std::uintptr_t* const end = lines_.data() + line_count_;
    std::uintptr_t* const place = std::lower_bound(lines_.data(), end, line);
    if (place != end && *place == line) continue;
    if (line_count_ == lines_.size()) return false;
    std::copy_backward(place, end, end + 1);
    *place = line;
    ++line_count_;
  }
  return true;
}

std::uint64_t IdleLoopCheck::hashMemory(std::uintptr_t stack_pointer) const {
  std::uint64_t hash = 0;
  for (std::uintptr_t address : std::span(lines_).first(line_count_)) {
    std::array<std::uint64_t, kLineBytes / sizeof(std::uint64_t)> words{};
    lockstepCopy(words.data(), reinterpret_cast<const void*>(address), kLineBytes);
    for (const std::uint64_t word : words) {
      const bool is_dead_stack = address < stack_pointer - kRedZoneBytes &&
                                 address >= lowest_stack_pointer_ - kTrapFrameBytes;
      if (!is_dead_stack) hash = Random(hash + word).next();
      address += sizeof word;
    }
  }
  return hash;
}

}  // namespace moonquake::lockstep
