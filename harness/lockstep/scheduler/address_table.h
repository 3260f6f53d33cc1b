// A hash table for look-ups that are made on every memory access. It uses open addressing, and
// never removes an entry.
#pragma once

#include <algorithm>
#include <cstdint>

#include "harness/lockstep/scheduler/shared_heap.h"

namespace moonquake::lockstep {

/// No key may be 0. Adding a key moves the values.
template <typename Value>
class AddressTable {
 public:
  Value* find(std::uintptr_t key) {
    if (slots_.empty()) return nullptr;
    Slot& slot = slotOf(key);
    return slot.key == key ? &slot.value : nullptr;
  }

  Value& operator[](std::uintptr_t key) {
    if (Value* value = find(key)) return *value;
    if (2 * ++size_ > slots_.size()) grow();
    Slot& slot = slotOf(key);
    slot.key = key;
    return slot.value;
  }

 private:
  struct Slot {
    std::uintptr_t key = 0;
    Value value{};
  };

  Slot& slotOf(std::uintptr_t key) {
    for (std::size_t index = key * 0x9e3779b97f4a7c15 >> 32;; ++index) {
      Slot& slot = slots_[index & (slots_.size() - 1)];
      if (slot.key == key || slot.key == 0) return slot;
    }
  }

  void grow() {
    SharedVector<Slot> old(std::max<std::size_t>(4 * slots_.size(), 1024));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.key != 0) slotOf(slot.key) = slot;
    }
  }

  SharedVector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace moonquake::lockstep
