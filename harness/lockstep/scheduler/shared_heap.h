// The allocator of the memory that a session's processes share. That memory has one address in all
// of them, so it can hold pointers, but not to code or to statics. Only the thread whose turn it is
// uses it, so it needs no lock.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <new>
#include <utility>
#include <vector>

namespace moonquake::lockstep {

inline constexpr std::uintptr_t kSharedAddress = 0x1ff0'0000'0000;
inline constexpr std::size_t kSharedBytes = std::size_t{4} << 30;

/// It has a free list for each power of two.
class SharedHeap {
 public:
  explicit SharedHeap(std::size_t reserved_bytes) : used_(reserved_bytes) {}

  void* allocate(std::size_t size);
  void free(void* block, std::size_t size);

 private:
  std::size_t used_;
  std::array<void*, 64> free_lists_{};
};

/// It lies at the start of the shared memory.
inline SharedHeap& sharedHeap() { return *reinterpret_cast<SharedHeap*>(kSharedAddress); }

template <typename T>
struct SharedAllocator {
  using value_type = T;

  SharedAllocator() = default;
  template <typename U>
  explicit(false) SharedAllocator(const SharedAllocator<U>& /*other*/) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer.
  T* allocate(std::size_t count) {
    return static_cast<T*>(sharedHeap().allocate(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) {
    sharedHeap().free(static_cast<void*>(block), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const SharedAllocator&) const = default;
};

template <typename T>
using SharedVector = std::vector<T, SharedAllocator<T>>;
template <typename T>
using SharedList = std::list<T, SharedAllocator<T>>;
template <typename K, typename V>
using SharedMap = std::map<K, V, std::less<>, SharedAllocator<std::pair<const K, V>>>;
template <typename K, typename V>
using SharedMultimap = std::multimap<K, V, std::less<>, SharedAllocator<std::pair<const K, V>>>;

template <typename T, typename... Args>
T* makeShared(Args&&... args) {
  return new (sharedHeap().allocate(sizeof(T))) T{std::forward<Args>(args)...};
}

template <typename T>
void destroyShared(T* object) {
  object->~T();
  sharedHeap().free(object, sizeof(T));
}

}  // namespace moonquake::lockstep
