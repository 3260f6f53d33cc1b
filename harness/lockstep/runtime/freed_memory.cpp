#include "harness/lockstep/runtime/freed_memory.h"

#include <malloc.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "harness/lockstep/runtime/runtime_scope.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kMaxQuarantinedBytes = 4096;
/// Code that is not instrumented is likely to crash on it, since it is no valid pointer.
constexpr int kFreedByte = 0xdb;

/// It is not in the shared memory, where LeakSanitizer would not see it.
constinit std::array<void*, 4096> quarantined_blocks{};
constinit std::size_t blocks_quarantined = 0;

bool tracksMemory() { return inProgram() && !currentProcess().shadow_memory.empty(); }

}  // namespace

void* quarantine(void* block) {
  if (block == nullptr || !tracksMemory()) return block;
  checkNotFreed(block);
  const auto start = reinterpret_cast<std::uintptr_t>(block);
  const std::size_t size = malloc_usable_size(block);
  ShadowMemory& shadow = currentProcess().shadow_memory;
  enterRuntime();
  if (size <= kMaxQuarantinedBytes && shadow.isTouched(start, size)) {
    std::memset(block, kFreedByte, size);
    shadow.markFreed(start, size);
    std::swap(block, quarantined_blocks[blocks_quarantined++ % quarantined_blocks.size()]);
  }
  leaveRuntime();
  forgetBlock(block);
  return block;
}

void forgetBlock(void* block) {
  if (block == nullptr || !tracksMemory()) return;
  const std::size_t size = malloc_usable_size(block);
  enterRuntime();
  currentProcess().shadow_memory.forget(reinterpret_cast<std::uintptr_t>(block), size);
  leaveRuntime();
}

void checkNotFreed(const volatile void* address) {
  if (!inProgram() ||
      !currentProcess().shadow_memory.isFreed(reinterpret_cast<std::uintptr_t>(address))) {
    return;
  }
  // The harness takes a sanitizer's summary for the cause of a crash.
  (Text() << "SUMMARY: lockstep: heap-use-after-free\n").writeTo(STDERR_FILENO);
  currentProcess().shadow_memory = {};
  std::abort();
}

}  // namespace moonquake::lockstep
