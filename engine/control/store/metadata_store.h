// The engine's interface to a metadata store: small values that expire unless they are rewritten.
#pragma once

#include <moonquake/env.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/api/config/settings.h"

namespace moonquake::store {

/// It is empty for a key that is absent.
using OptionalValue = std::optional<std::string>;

/// A longer value cannot be one of our records, and a store may truncate it.
inline constexpr std::size_t kMaxValueBytes = 2048;
inline constexpr std::size_t kMaxResponseBytes = 64 << 10;

/// Belongs to the executor that it was made with, and never blocks it. Each callback runs there
/// once, on a later turn, unless the store is destroyed first. Each request to a server times out
/// after `control_timeout`. A permanent error, which a retry would only repeat, is
/// kInvalidArgument.
class MetadataStore {
 public:
  using GetCallback = std::function<void(const Status&, const OptionalValue&)>;
  using PutCallback = std::function<void(const Status&, bool written)>;

  virtual ~MetadataStore() = default;

  /// A name for messages, such as "the Redis store at 10.0.0.1:6379". It contains no password.
  virtual std::string displayName() const = 0;
  /// The host of its server, or of the first one if it has several.
  virtual std::string serverHost() const = 0;
  virtual void get(const std::string& key, GetCallback done) = 0;
  /// Writes `value` with a TTL of `metadata_ttl`, if the key still holds `expected`, which `get`
  /// has just returned. One instance may write only one key.
  virtual void put(const std::string& key, const OptionalValue& expected, const std::string& value,
                   PutCallback done) = 0;
  /// Removes the key, if it still holds the value that was put.
  virtual void remove(const std::string& key, const std::string& value, Closure done) = 0;

  /// The handler runs if the store detects, between calls, that its server has disconnected.
  virtual void onDisconnect(Closure /*handler*/) {}
};

/// What a store needs from its engine. `settings` must outlive the store.
struct StoreContext {
  Env& env;
  Executor& executor;
  const EngineSettings& settings;
};

/// Makes the store that `metadata_type` names, or leaves `store` null if that is p2p. Returns
/// kNotImplemented for a store that the build left out.
Status makeStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store);

// Each of these is defined by its store, or by a stub in disabled/ if the build left the store out.
Status makeEtcdStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store);
Status makeHttpStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store);
Status makeRedisStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store);

}  // namespace moonquake::store
