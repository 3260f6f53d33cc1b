// The shadows of one kind of verbs object: found by handle, and walked in the order of their
// making, so that no outcome depends on an address.
#pragma once

#include <iterator>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

namespace moonquake::faultproxy {

template <typename Handle, typename Shadow>
class Shadows {
 public:
  void add(const Handle* handle, std::unique_ptr<Shadow> shadow) {
    in_order_.push_back(std::move(shadow));
    by_handle_.emplace(handle, std::prev(in_order_.end()));
  }

  void remove(const Handle* handle) {
    if (const auto node = by_handle_.extract(handle)) in_order_.erase(node.mapped());
  }

  /// Null for a handle that was not made here, or is no more.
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
