#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/control/peer_probe.h"
#include "engine/control/store/metadata_store.h"
#include "engine/control/store/name_record.h"
#include "engine/util/backoff.h"

namespace moonquake {

/// Keeps this engine's record in the store. Each round reads the key and then writes it, so one
/// path serves the start, renewal and a store that has lost everything. Another engine's record is
/// replaced only if that engine is known to be gone. Belongs to the network executor.
class Claim {
 public:
  enum class Standing : std::uint8_t {
    kUnknown,    ///< The store has not yet answered.
    kOurs,       ///< No other engine is known to hold the name.
    kContested,  ///< One holds it that may be dead. If so, its record will expire.
    kTaken,      ///< One holds it that lives.
  };

  /// `on_round` runs after each round.
  Claim(const Runtime& runtime, store::Store& store, const Address& address, Closure on_round);

  Standing standing() const { return standing_; }
  /// Unless the name is ours or unknown: who has it.
  const std::string& rival() const { return rival_; }
  /// Of the last round.
  const Status& storeStatus() const { return store_status_; }
  const std::string& key() const { return key_; }
  const std::string& record() const { return record_; }
  /// Whether every live engine has had time to publish, since the store last lacked our record.
  bool storeIsSettled() const;

  /// Ends the rounds, and removes the record. `done` waits only briefly for the store.
  void withdraw(Closure done);

 private:
  void beginRound();
  void judge(const std::string& value);
  void write(const store::Value& seen);
  void yield(Standing standing, const std::string& why);
  void endRound(const Status& status);

  const Runtime& runtime_;
  store::Store& store_;
  const std::string address_;
  const std::string key_;
  const std::string record_;
  const Duration period_;
  Closure on_round_;
  Standing standing_ = Standing::kUnknown;
  std::string rival_;
  Status store_status_;
  bool written_ = false;
  bool resting_ = false;  ///< Between rounds.
  int races_lost_ = 0;    ///< In this round.
  TimePoint settled_at_ = TimePoint::max();
  Backoff retry_;
  std::unique_ptr<Probe> probe_;
  std::unique_ptr<Timer> timer_;
  Lifetime lifetime_;
};

/// Also fails for a record whose address is none.
Status readRecord(const std::string& value, store::Record& record, Address& address);

}  // namespace moonquake
