// Finds where an x86-64 instruction may store. It reads every instruction as if it had a memory
// operand, so it needs no table of opcodes, and gives more addresses than are written.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace moonquake::lockstep {

/// The widest vector, and an immediate, which moves an address that is relative to rip.
inline constexpr std::size_t kMaxStoreBytes = 64 + 4;

struct StoreAddresses {
  std::array<std::uintptr_t, 9> addresses{};
  std::size_t count = 0;
};

/// For the instruction that `context` is about to run. Of a scatter or a save of the processor's
/// state, it finds only a part.
StoreAddresses possibleStores(const ucontext_t& context);

}  // namespace moonquake::lockstep
