// Owns the objects of one kind, and the libibverbs structs by which the program names them.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>

namespace moonquake::soft {

/// A handle is looked up and never followed, so a stale or made-up one is harmless.
template <typename Handle, typename Object>
class HandleTable {
 public:
  /// The object's constructor fills in the zeroed struct that is its first argument.
  template <typename... Args>
  Handle* add(Args&&... args) {
    auto handle = std::make_unique<Handle>();
    auto object = std::make_unique<Object>(*handle, std::forward<Args>(args)...);
    Handle* key = handle.get();
    live_.emplace(key, Entry{std::move(handle), std::move(object)});
    return key;
  }

  Object* find(const Handle* handle) const {
    const auto entry = live_.find(handle);
    return entry == live_.end() ? nullptr : entry->second.object.get();
  }

  void remove(const Handle* handle) {
    auto node = live_.extract(handle);
    Entry& entry = node.mapped();
    entry.object.reset();
    *entry.handle = Handle{};
    retired_.push_back(std::move(entry.handle));
    if (retired_.size() > kRetiredKept) retired_.pop_front();
  }

  std::size_t size() const { return live_.size(); }

 private:
  struct Entry {
    std::unique_ptr<Handle> handle;
    std::unique_ptr<Object> object;
  };

  /// Were a struct freed at once, the allocator would give its address to the next object, and a
  /// second destroy would hit that one unnoticed.
  static constexpr std::size_t kRetiredKept = 1024;

  std::unordered_map<const Handle*, Entry> live_;
  std::deque<std::unique_ptr<Handle>> retired_;
};

}  // namespace moonquake::soft
