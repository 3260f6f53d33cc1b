// The objects that packets and work requests name by number: QPs and memory regions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace moonquake::soft {

/// Always gives out the lowest free number. Hardware repeats a number sooner or later; repeating it
/// at once makes a stale one dangerous in every run.
template <typename Object>
class Numbered {
 public:
  explicit Numbered(std::uint32_t first) : first_(first) {}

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

  /// In order of number.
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
