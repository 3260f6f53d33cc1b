// The engine's one mechanism for keeping a callback from running after its owner is destroyed.
#pragma once

#include <memory>
#include <utility>

namespace moonquake {

/// Make this a member of any object that hands out callbacks which use `this`. The owner must be
/// destroyed on the executor that runs the callbacks, or after that executor has stopped.
class LifetimeGuard {
 public:
  /// Tells whether the owner still exists. A method takes one before it calls code that may destroy
  /// its object.
  class WeakRef {
   public:
    explicit WeakRef(const std::shared_ptr<char>& token) : token_(token) {}
    bool alive() const { return !token_.expired(); }

   private:
    std::weak_ptr<char> token_;
  };

  LifetimeGuard() = default;
  LifetimeGuard(const LifetimeGuard&) = delete;
  LifetimeGuard& operator=(const LifetimeGuard&) = delete;

  WeakRef weakRef() const { return WeakRef(token_); }

  /// Wraps a callback so that it does nothing once the owner is destroyed.
  template <typename Callback>
  auto guard(Callback callback) const {
    return [owner = weakRef(), callback = std::move(callback)](auto&&... arguments) {
      if (owner.alive()) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }

  /// Disables every callback that has been guarded so far.
  void invalidate() { token_ = std::make_shared<char>(); }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

}  // namespace moonquake
