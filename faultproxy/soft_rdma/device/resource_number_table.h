// Allocates QP numbers and MR key indexes, and finds the object that a packet or work request names
// by one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace moonquake::soft {

/// The table always hands out the lowest free number. Hardware reuses a number sooner or later;
/// reusing it at once exposes a stale number in every run.
template <typename Object>
class ResourceNumberTable {
 public:
  explicit ResourceNumberTable(std::uint32_t first) : first_(first) {}

  std::uint32_t add(Object& object) {
    if (free_.empty()) {
      free_.push(slots_.size());
      slots_.push_back(nullptr);
    }
    const std::uint32_t slot = free_.top();
    free_.pop();
    slots_[slot] = &object;
    return first_ + slot;
  }

  void remove(std::uint32_t number) {
    slots_[number - first_] = nullptr;
    free_.push(number - first_);
  }

  Object* find(std::uint32_t number) const {
    const std::uint32_t slot = number - first_;
    return slot < slots_.size() ? slots_[slot] : nullptr;
  }

  std::size_t size() const { return slots_.size() - free_.size(); }

  /// Visits the objects in order of number.
  template <typename Visit>
  void forEach(Visit visit) const {
    for (Object* object : slots_) {
      if (object != nullptr) visit(*object);
    }
  }

 private:
  std::uint32_t first_;
  std::vector<Object*> slots_;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> free_;
};

}  // namespace moonquake::soft
