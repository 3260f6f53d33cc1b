// Owns the device's objects of one kind, and the libibverbs structs that are the program's handles
// to them.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>

namespace moonquake::soft {

/// A handle is looked up and never dereferenced, so a stale or invalid one is harmless.
template <typename Handle, typename Object>
class HandleTable {
 public:
  /// The object's constructor takes the zeroed handle struct as its first argument, and fills it
  /// in.
  template <typename... Args>
  Handle* add(Args&&... args) {
    auto handle = std::make_unique<Handle>();
    auto object = std::make_unique<Object>(*handle, std::forward<Args>(args)...);
    Handle* key = handle.get();
    live_.emplace(key, HandleAndObject{std::move(handle), std::move(object)});
    return key;
  }

  Object* find(const Handle* handle) const {
    const auto entry = live_.find(handle);
    return entry == live_.end() ? nullptr : entry->second.object.get();
  }

  void remove(const Handle* handle) {
    auto node = live_.extract(handle);
    HandleAndObject& entry = node.mapped();
    entry.object.reset();
    *entry.handle = Handle{};
    quarantine_.push_back(std::move(entry.handle));
    if (quarantine_.size() > kQuarantineSize) quarantine_.pop_front();
  }

  std::size_t size() const { return live_.size(); }

 private:
  struct HandleAndObject {
    std::unique_ptr<Handle> handle;
    std::unique_ptr<Object> object;
  };

  /// Destroyed handles stay allocated for a while. Otherwise the allocator would reuse the address
  /// for the next object, and a double destroy would hit that object unnoticed.
  static constexpr std::size_t kQuarantineSize = 1024;

  std::unordered_map<const Handle*, HandleAndObject> live_;
  std::deque<std::unique_ptr<Handle>> quarantine_;
};

}  // namespace moonquake::soft
