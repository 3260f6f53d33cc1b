// The one mechanism by which a callback cannot outlive its owner.
#pragma once

#include <memory>
#include <utility>

namespace moonquake {

/// A member of any object that hands out callbacks which use `this`. The owner must be destroyed on
/// the executor that runs them, or after it has stopped.
class Lifetime {
 public:
  /// For a method that calls out to code which may destroy its object.
  class Witness {
   public:
    explicit Witness(const std::shared_ptr<char>& token) : token_(token) {}
    bool alive() const { return !token_.expired(); }

   private:
    std::weak_ptr<char> token_;
  };

  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  Witness witness() const { return Witness(token_); }

  /// A callback that does nothing once the owner is gone.
  template <typename Callback>
  auto guard(Callback callback) const {
    return [owner = witness(), callback = std::move(callback)](auto&&... arguments) {
      if (owner.alive()) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }

  /// Silences every callback that has been handed out so far.
  void renew() { token_ = std::make_shared<char>(); }

 private:
  std::shared_ptr<char> token_ = std::make_shared<char>();
};

}  // namespace moonquake
