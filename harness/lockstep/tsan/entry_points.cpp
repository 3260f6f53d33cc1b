// The functions that GCC and Clang call from code that is compiled with -fsanitize=thread. They
// take the place of ThreadSanitizer's runtime, and make each access a switch point in a session.
#include <cstdint>
#include <cstring>

#include "harness/lockstep/tsan/access_hook.h"

namespace moonquake::lockstep {
namespace {

using Uint8 = std::uint8_t;
using Uint16 = std::uint16_t;
using Uint32 = std::uint32_t;
using Uint64 = std::uint64_t;
using Uint128 = __uint128_t;

void announceAccess(const volatile void* address, Access access, const void* site) {
  if (moonquakeBeforeAccess != nullptr) moonquakeBeforeAccess(address, access, site);
}

// Each operation is sequentially consistent, which satisfies any order that the caller asks for.
// The __sync form is used because it needs no libatomic for 16 bytes.

template <typename T>
T loadAtomically(volatile T* address) {
  if constexpr (sizeof(T) <= sizeof(Uint64)) {
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);
  } else {
    return __sync_val_compare_and_swap(address, 0, 0);
  }
}

template <typename T>
void storeAtomically(volatile T* address, T value) {
  if constexpr (sizeof(T) <= sizeof(Uint64)) {
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);
  } else {
    while (!__sync_bool_compare_and_swap(address, loadAtomically(address), value)) {
    }
  }
}

/// Replaces the value by what `update` makes of it, and returns the old one.
template <typename T, typename Update>
T modifyAtomically(volatile T* address, const void* site, Update update) {
  const T before = loadAtomically(address);
  announceAccess(address, update(before) == before ? Access::kAtomicRead : Access::kAtomicWrite,
                 site);
  for (;;) {
    const T old = loadAtomically(address);
    if (__sync_bool_compare_and_swap(address, old, update(old))) return old;
  }
}

template <typename T>
T compareAndSwap(volatile T* address, const void* site, T expected, T desired) {
  return modifyAtomically(address, site, [=](T old) { return old == expected ? desired : old; });
}

template <typename T>
int compareAndReport(volatile T* address, const void* site, T* expected, T desired) {
  const T old = compareAndSwap(address, site, *expected, desired);
  if (old == *expected) return 1;
  *expected = old;
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses,
// readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

#define MOONQUAKE_SITE __builtin_return_address(0)

#define MOONQUAKE_PLAIN_ACCESSES(prefix, suffix)             \
  void __tsan_##prefix##read##suffix(const void* address) {  \
    announceAccess(address, Access::kRead, MOONQUAKE_SITE);  \
  }                                                          \
  void __tsan_##prefix##write##suffix(const void* address) { \
    announceAccess(address, Access::kWrite, MOONQUAKE_SITE); \
  }

#define MOONQUAKE_ACCESSES_OF_SIZE(bytes)                        \
  MOONQUAKE_PLAIN_ACCESSES(, bytes)                              \
  MOONQUAKE_PLAIN_ACCESSES(unaligned_, bytes)                    \
  MOONQUAKE_PLAIN_ACCESSES(volatile_, bytes)                     \
  MOONQUAKE_PLAIN_ACCESSES(unaligned_volatile_, bytes)           \
  void __tsan_read_write##bytes(const void* address) {           \
    announceAccess(address, Access::kWrite, MOONQUAKE_SITE);     \
  }                                                              \
  void __tsan_unaligned_read_write##bytes(const void* address) { \
    announceAccess(address, Access::kWrite, MOONQUAKE_SITE);     \
  }

MOONQUAKE_ACCESSES_OF_SIZE(1)
MOONQUAKE_ACCESSES_OF_SIZE(2)
MOONQUAKE_ACCESSES_OF_SIZE(4)
MOONQUAKE_ACCESSES_OF_SIZE(8)
MOONQUAKE_ACCESSES_OF_SIZE(16)

// The first byte stands for the whole of a range.
void __tsan_read_range(const void* address, std::size_t size) {
  if (size > 0) announceAccess(address, Access::kRead, MOONQUAKE_SITE);
}
void __tsan_write_range(const void* address, std::size_t size) {
  if (size > 0) announceAccess(address, Access::kWrite, MOONQUAKE_SITE);
}

void __tsan_vptr_read(const void* address) {
  announceAccess(address, Access::kRead, MOONQUAKE_SITE);
}
void __tsan_vptr_update(const void* address, const void* /*value*/) {
  announceAccess(address, Access::kWrite, MOONQUAKE_SITE);
}

#define MOONQUAKE_COPY(name)                                                           \
  void* __tsan_##name(void* to, const void* from, std::size_t size) {                  \
    if (size == 0) return to;                                                          \
    announceAccess(from, Access::kRead, static_cast<const char*>(MOONQUAKE_SITE) - 1); \
    announceAccess(to, Access::kWrite, MOONQUAKE_SITE);                                \
    return std::name(to, from, size);                                                  \
  }
MOONQUAKE_COPY(memcpy)
MOONQUAKE_COPY(memmove)

void* __tsan_memset(void* to, int byte, std::size_t size) {
  if (size == 0) return to;
  announceAccess(to, Access::kWrite, MOONQUAKE_SITE);
  return std::memset(to, byte, size);
}

#define MOONQUAKE_MODIFY(bits, name, result)                                                     \
  Uint##bits __tsan_atomic##bits##_##name(volatile Uint##bits* address, Uint##bits value, int) { \
    return modifyAtomically(address, MOONQUAKE_SITE, [value]([[maybe_unused]] Uint##bits old) {  \
      return static_cast<Uint##bits>(result);                                                    \
    });                                                                                          \
  }

#define MOONQUAKE_COMPARE(bits, name)                                                  \
  int __tsan_atomic##bits##_##name(volatile Uint##bits* address, Uint##bits* expected, \
                                   Uint##bits desired, int, int) {                     \
    return compareAndReport(address, MOONQUAKE_SITE, expected, desired);               \
  }

#define MOONQUAKE_ATOMICS(bits)                                                           \
  Uint##bits __tsan_atomic##bits##_load(volatile Uint##bits* address, int) {              \
    announceAccess(address, Access::kAtomicRead, MOONQUAKE_SITE);                         \
    return loadAtomically(address);                                                       \
  }                                                                                       \
  void __tsan_atomic##bits##_store(volatile Uint##bits* address, Uint##bits value, int) { \
    announceAccess(address, Access::kAtomicWrite, MOONQUAKE_SITE);                        \
    storeAtomically(address, value);                                                      \
  }                                                                                       \
  MOONQUAKE_MODIFY(bits, exchange, value)                                                 \
  MOONQUAKE_MODIFY(bits, fetch_add, old + value)                                          \
  MOONQUAKE_MODIFY(bits, fetch_sub, old - value)                                          \
  MOONQUAKE_MODIFY(bits, fetch_and, (old & value))                                        \
  MOONQUAKE_MODIFY(bits, fetch_or, old | value)                                           \
  MOONQUAKE_MODIFY(bits, fetch_xor, old ^ value)                                          \
  MOONQUAKE_MODIFY(bits, fetch_nand, ~(old & value))                                      \
  MOONQUAKE_COMPARE(bits, compare_exchange_strong)                                        \
  MOONQUAKE_COMPARE(bits, compare_exchange_weak)                                          \
  Uint##bits __tsan_atomic##bits##_compare_exchange_val(                                  \
      volatile Uint##bits* address, Uint##bits expected, Uint##bits desired, int, int) {  \
    return compareAndSwap(address, MOONQUAKE_SITE, expected, desired);                    \
  }

MOONQUAKE_ATOMICS(8)
MOONQUAKE_ATOMICS(16)
MOONQUAKE_ATOMICS(32)
MOONQUAKE_ATOMICS(64)
MOONQUAKE_ATOMICS(128)

void __tsan_atomic_thread_fence(int /*order*/) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// These only inform a race detector. Libraries call the annotations when they find that they are
// compiled with -fsanitize=thread.
#define MOONQUAKE_NOTHING(name) \
  void name() {}
MOONQUAKE_NOTHING(__tsan_init)
MOONQUAKE_NOTHING(__tsan_func_entry)
MOONQUAKE_NOTHING(__tsan_func_exit)
MOONQUAKE_NOTHING(__tsan_atomic_signal_fence)
MOONQUAKE_NOTHING(__tsan_ignore_thread_begin)
MOONQUAKE_NOTHING(__tsan_ignore_thread_end)
MOONQUAKE_NOTHING(__tsan_acquire)
MOONQUAKE_NOTHING(__tsan_release)
MOONQUAKE_NOTHING(__tsan_mutex_create)
MOONQUAKE_NOTHING(__tsan_mutex_destroy)
MOONQUAKE_NOTHING(__tsan_mutex_pre_lock)
MOONQUAKE_NOTHING(__tsan_mutex_post_lock)
MOONQUAKE_NOTHING(__tsan_mutex_post_unlock)
MOONQUAKE_NOTHING(__tsan_mutex_pre_signal)
MOONQUAKE_NOTHING(__tsan_mutex_post_signal)
MOONQUAKE_NOTHING(__tsan_mutex_pre_divert)
MOONQUAKE_NOTHING(__tsan_mutex_post_divert)
int __tsan_mutex_pre_unlock() { return 0; }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses,
// readability-identifier-naming)

}  // namespace moonquake::lockstep
