// A metadata store, as the engine needs it: small values that expire unless they are written again.
#pragma once

#include <moonquake/env.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/api/config/settings.h"

namespace moonquake::store {

/// None for a key that is absent.
using Value = std::optional<std::string>;

/// A longer value is not ours, and a store may cut it short.
inline constexpr std::size_t kMaxValueBytes = 2048;
inline constexpr std::size_t kMaxAnswerBytes = 64 << 10;

/// Belongs to the executor that it was made with, and never blocks it. A callback runs there, once,
/// on a later turn, unless the store is destroyed first. Each exchange with a server has
/// `control_timeout`. An error is kInvalidArgument if it would only happen again.
class Store {
 public:
  using OnValue = std::function<void(const Status&, const Value&)>;
  using OnWritten = std::function<void(const Status&, bool written)>;

  virtual ~Store() = default;

  /// Such as "the Redis store at 10.0.0.1:6379". It holds no password.
  virtual std::string title() const = 0;
  virtual void get(const std::string& key, OnValue done) = 0;
  /// Writes `value`, to last for `metadata_ttl`, if the key still holds what `get` has just given.
  /// One store writes one key.
  virtual void put(const std::string& key, const Value& seen, const std::string& value,
                   OnWritten done) = 0;
  /// If the key still holds the value that was put.
  virtual void remove(const std::string& key, const std::string& value, Closure done) = 0;

  /// For a store that can tell, between calls, that its server has gone away.
  virtual void onHangUp(Closure /*handler*/) {}
};

/// `settings` outlives the store.
struct Context {
  Env& env;
  Executor& executor;
  const Settings& settings;
};

/// Leaves `store` null for p2p.
Status makeStore(const Context& context, std::unique_ptr<Store>& store);

}  // namespace moonquake::store
