#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/control/peer_probe.h"
#include "engine/control/store/metadata_store.h"
#include "engine/control/store/name_record.h"
#include "engine/util/backoff.h"

namespace moonquake {

/// Publishes this engine's name record in the metadata store, and keeps renewing it. Each round
/// reads the key and then writes it, so one code path handles startup, renewal and a store that has
/// lost its data. Another engine's record is replaced only if that engine is known to be gone.
/// Belongs to the network executor.
class NameLease {
 public:
  enum class Ownership : std::uint8_t {
    kUnknown,    ///< The store has not replied yet.
    kOwned,      ///< No other engine is known to hold the name.
    kContested,  ///< Its holder may be dead, in which case the record will expire.
    kTaken,      ///< A live engine holds the name.
  };

  /// `on_round` runs after each round.
  NameLease(const EngineRuntime& runtime, store::MetadataStore& store, const Address& address,
            Closure on_round);

  Ownership ownership() const { return ownership_; }
  /// A message that says who holds the name. Empty unless the name is contested or taken.
  const std::string& conflict() const { return conflict_; }
  /// The outcome of the last round.
  const Status& storeStatus() const { return store_status_; }
  const std::string& key() const { return key_; }
  const std::string& record() const { return record_; }
  /// Whether every live engine has had time to publish its record since the store last lacked ours.
  bool storeIsRepopulated() const;

  /// Stops renewing and removes the record. `done` runs once the store has replied, or after a
  /// short timeout.
  void release(Closure done);

 private:
  void beginRound();
  void checkHolder(const std::string& value);
  void write(const store::OptionalValue& expected);
  void reportConflict(Ownership ownership, const std::string& why);
  void endRound(const Status& status);

  const EngineRuntime& runtime_;
  store::MetadataStore& store_;
  const std::string address_;
  const std::string key_;
  const std::string record_;
  const Duration renew_period_;
  Closure on_round_;
  Ownership ownership_ = Ownership::kUnknown;
  std::string conflict_;
  Status store_status_;
  bool written_ = false;
  bool between_rounds_ = false;
  int write_conflicts_ = 0;  ///< Compare-and-swap failures in this round.
  TimePoint repopulated_at_ = TimePoint::max();
  Backoff retry_backoff_;
  std::unique_ptr<PeerProbe> probe_;
  std::unique_ptr<Timer> timer_;
  LifetimeGuard lifetime_;
};

/// Decodes a record and parses its address. Fails if either is malformed.
Status readRecord(const std::string& value, store::NameRecord& record, Address& address);

}  // namespace moonquake
