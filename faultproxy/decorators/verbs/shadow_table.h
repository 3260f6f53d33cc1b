// Owns the shadows of one kind of verbs object. They are looked up by handle, and iterated in order
// of creation so that no outcome depends on an address.
#pragma once

#include <iterator>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

namespace moonquake::faultproxy {

template <typename Handle, typename Shadow>
class ShadowTable {
 public:
  void add(const Handle* handle, std::unique_ptr<Shadow> shadow) {
    in_order_.push_back(std::move(shadow));
    by_handle_.emplace(handle, std::prev(in_order_.end()));
  }

  void remove(const Handle* handle) {
    if (const auto node = by_handle_.extract(handle)) in_order_.erase(node.mapped());
  }

  /// Returns null for a handle that was not created here, or has been destroyed.
  Shadow* find(const Handle* handle) const {
    const auto entry = by_handle_.find(handle);
    return entry == by_handle_.end() ? nullptr : entry->second->get();
  }

  std::size_t size() const { return in_order_.size(); }
  auto begin() const { return in_order_.begin(); }
  auto end() const { return in_order_.end(); }

 private:
  using List = std::list<std::unique_ptr<Shadow>>;

  List in_order_;
  std::unordered_map<const Handle*, typename List::iterator> by_handle_;
};

}  // namespace moonquake::faultproxy
