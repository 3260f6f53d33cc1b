#include "engine/control/name_lease.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"
#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;

constexpr int kRoundsPerTtl = 5;
// Whatever the TTL is, a store that has lost its records gets them back within this time.
constexpr Duration kMaxRenewPeriod = 2s;
constexpr Duration kRemoveTimeout = 500ms;
constexpr int kMaxWriteConflicts = 3;

}  // namespace

Status readRecord(const std::string& value, store::NameRecord& record, Address& address) {
  if (Status status = store::decodeRecord(value, record); !status.ok()) return status;
  if (parseSegmentName(record.address, address).ok()) return {};
  return Status::InvalidArgument(text::quote(record.address) + " is not an address");
}

NameLease::NameLease(const EngineRuntime& runtime, store::MetadataStore& store,
                     const Address& address, Closure on_round)
    : runtime_(runtime),
      store_(store),
      address_(segmentName(address)),
      key_(store::keyOf(runtime.name)),
      record_(store::encodeRecord({address_, runtime.incarnation})),
      renew_period_(std::min(runtime.settings.store.ttl / kRoundsPerTtl, kMaxRenewPeriod)),
      on_round_(std::move(on_round)),
      retry_backoff_(renew_period_ / 64, renew_period_ / 4),
      timer_(runtime.network.makeTimer([this] { beginRound(); })) {
  timer_->arm(runtime.env.now());
  store.onDisconnect(lifetime_.guard([this] {
    if (between_rounds_ && store_status_.ok())
      timer_->arm(runtime_.env.now() + retry_backoff_.delay());
  }));
}

bool NameLease::storeIsRepopulated() const { return runtime_.env.now() >= repopulated_at_; }

void NameLease::beginRound() {
  between_rounds_ = false;
  store_.get(key_, lifetime_.guard([this](const Status& status, const store::OptionalValue& value) {
    if (!status.ok()) return endRound(status);
    if (value != record_) repopulated_at_ = TimePoint::max();
    if (!value || value == record_) return write(value);
    checkHolder(*value);
  }));
}

void NameLease::checkHolder(const std::string& value) {
  store::NameRecord holder;
  Address address;
  const Status status = readRecord(value, holder, address);
  if (status.code() == Status::Code::kNotImplemented) {
    return reportConflict(Ownership::kContested,
                          "an engine of a later release: " + status.message());
  }
  if (!status.ok()) {
    runtime_.reporter.log(LogLevel::kWarning,
                          fmt::format("replacing what {} has under this engine's name: {}",
                                      store_.displayName(), status.message()));
  }
  // If the record has our own address, the engine that wrote it no longer listens there.
  if (!status.ok() || holder.address == address_) return write(value);

  const auto on_probed = [this, value, holder_address = holder.address](PeerProbe::Liveness result,
                                                                        const std::string& why) {
    probe_.reset();
    if (result == PeerProbe::Liveness::kGone) return write(value);
    if (result == PeerProbe::Liveness::kAlive) {
      return reportConflict(Ownership::kTaken, "a live engine at " + holder_address +
                                                   "; give each its own local_segment_name");
    }
    reportConflict(Ownership::kContested,
                   fmt::format("an engine at {} ({}); if that is dead, the name will expire",
                               holder_address, why));
  };
  probe_ = std::make_unique<PeerProbe>(runtime_, address, holder.incarnation, on_probed);
}

void NameLease::write(const store::OptionalValue& expected) {
  written_ = true;
  store_.put(key_, expected, record_, lifetime_.guard([this](const Status& status, bool written) {
    if (status.ok() && !written) {
      if (++write_conflicts_ < kMaxWriteConflicts) return beginRound();
      return endRound(Status::Unavailable("this engine's record keeps changing there"));
    }
    // Even if the store refuses writes, no other engine has the name, so we may connect to peers.
    if (!conflict_.empty()) {
      runtime_.reporter.log(LogLevel::kWarning,
                            "the name " + text::quote(runtime_.name) + " is this engine's now");
    }
    ownership_ = Ownership::kOwned;
    conflict_.clear();
    if (written && repopulated_at_ == TimePoint::max())
      repopulated_at_ = runtime_.env.now() + 2 * renew_period_;
    endRound(status);
  }));
}

void NameLease::reportConflict(Ownership ownership, const std::string& why) {
  conflict_ = fmt::format("the name {} belongs to {}", text::quote(runtime_.name), why);
  if (std::exchange(ownership_, ownership) != ownership) {
    runtime_.reporter.log(ownership == Ownership::kTaken ? LogLevel::kError : LogLevel::kWarning,
                          conflict_);
  }
  endRound({});
}

void NameLease::endRound(const Status& status) {
  const Status before = std::exchange(store_status_, status.withContext(store_.displayName()));
  if (before.ok() && !status.ok()) {
    runtime_.reporter.log(LogLevel::kWarning,
                          "cannot publish this engine's name: " + store_status_.message());
  } else if (status.ok() && !before.ok()) {
    runtime_.reporter.log(LogLevel::kInfo, store_.displayName() + " is back");
  }
  write_conflicts_ = 0;
  between_rounds_ = true;
  timer_->arm(runtime_.env.now() + (status.ok() ? renew_period_ : retry_backoff_.delay()));
  if (status.ok()) {
    retry_backoff_.reset();
  } else {
    retry_backoff_.grow();
    repopulated_at_ = TimePoint::max();
  }
  on_round_();
}

void NameLease::release(Closure done) {
  lifetime_.invalidate();
  probe_.reset();
  timer_->cancel();
  if (!written_ || !store_status_.ok()) return done();
  const auto finish = lifetime_.guard([this, done = std::move(done)] {
    lifetime_.invalidate();
    done();
  });
  timer_ = runtime_.network.makeTimer(finish);
  timer_->arm(runtime_.env.now() + kRemoveTimeout);
  store_.remove(key_, record_, finish);
}

}  // namespace moonquake
