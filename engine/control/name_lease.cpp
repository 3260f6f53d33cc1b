#include "engine/control/name_lease.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"
#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;

constexpr int kRoundsPerTtl = 5;
// However long records last, a store that has lost them has them again this soon.
constexpr Duration kLongestPeriod = 2s;
constexpr Duration kRemovalTime = 500ms;
constexpr int kMostRacesLost = 3;

}  // namespace

Status readRecord(const std::string& value, store::Record& record, Address& address) {
  if (Status status = store::decodeRecord(value, record); !status.ok()) return status;
  if (parseSegmentName(record.address, address).ok()) return {};
  return Status::InvalidArgument(text::quote(record.address) + " is not an address");
}

Claim::Claim(const Runtime& runtime, store::Store& store, const Address& address, Closure on_round)
    : runtime_(runtime),
      store_(store),
      address_(segmentName(address)),
      key_(store::keyOf(runtime.name)),
      record_(store::encodeRecord({address_, runtime.incarnation})),
      period_(std::min(runtime.settings.store.ttl / kRoundsPerTtl, kLongestPeriod)),
      on_round_(std::move(on_round)),
      retry_(period_ / 64, period_ / 4),
      timer_(runtime.network.makeTimer([this] { beginRound(); })) {
  timer_->arm(runtime.env.now());
  store.onHangUp(lifetime_.guard([this] {
    if (resting_ && store_status_.ok()) timer_->arm(runtime_.env.now() + retry_.wait());
  }));
}

bool Claim::storeIsSettled() const { return runtime_.env.now() >= settled_at_; }

void Claim::beginRound() {
  resting_ = false;
  store_.get(key_, lifetime_.guard([this](const Status& status, const store::Value& value) {
    if (!status.ok()) return endRound(status);
    if (value != record_) settled_at_ = TimePoint::max();
    if (!value || value == record_) return write(value);
    judge(*value);
  }));
}

void Claim::judge(const std::string& value) {
  store::Record holder;
  Address address;
  const Status status = readRecord(value, holder, address);
  if (status.code() == Status::Code::kNotImplemented) {
    return yield(Standing::kContested, "an engine of a later release: " + status.message());
  }
  if (!status.ok()) {
    runtime_.reporter.log(LogLevel::kWarning,
                          fmt::format("replacing what {} has under this engine's name: {}",
                                      store_.title(), status.message()));
  }
  // We listen at that address, so its engine does not.
  if (!status.ok() || holder.address == address_) return write(value);

  const auto probed = [this, value, at = holder.address](Probe::Finding finding,
                                                         const std::string& why) {
    probe_.reset();
    if (finding == Probe::Finding::kGone) return write(value);
    if (finding == Probe::Finding::kThere) {
      return yield(Standing::kTaken,
                   "a live engine at " + at + "; give each its own local_segment_name");
    }
    yield(Standing::kContested,
          fmt::format("an engine at {} ({}); if that is dead, the name will expire", at, why));
  };
  probe_ = std::make_unique<Probe>(runtime_, address, holder.incarnation, probed);
}

void Claim::write(const store::Value& seen) {
  written_ = true;
  store_.put(key_, seen, record_, lifetime_.guard([this](const Status& status, bool written) {
    if (status.ok() && !written) {
      if (++races_lost_ < kMostRacesLost) return beginRound();
      return endRound(Status::Unavailable("this engine's record keeps changing there"));
    }
    // Even if the store takes no writes, nobody else has the name, and we can call others.
    if (!rival_.empty()) {
      runtime_.reporter.log(LogLevel::kWarning,
                            "the name " + text::quote(runtime_.name) + " is this engine's now");
    }
    standing_ = Standing::kOurs;
    rival_.clear();
    if (written && settled_at_ == TimePoint::max()) settled_at_ = runtime_.env.now() + 2 * period_;
    endRound(status);
  }));
}

void Claim::yield(Standing standing, const std::string& why) {
  rival_ = fmt::format("the name {} belongs to {}", text::quote(runtime_.name), why);
  if (std::exchange(standing_, standing) != standing) {
    runtime_.reporter.log(standing == Standing::kTaken ? LogLevel::kError : LogLevel::kWarning,
                          rival_);
  }
  endRound({});
}

void Claim::endRound(const Status& status) {
  const Status before = std::exchange(store_status_, status.withContext(store_.title()));
  if (before.ok() && !status.ok()) {
    runtime_.reporter.log(LogLevel::kWarning,
                          "cannot publish this engine's name: " + store_status_.message());
  } else if (status.ok() && !before.ok()) {
    runtime_.reporter.log(LogLevel::kInfo, store_.title() + " is back");
  }
  races_lost_ = 0;
  resting_ = true;
  timer_->arm(runtime_.env.now() + (status.ok() ? period_ : retry_.wait()));
  if (status.ok()) {
    retry_.reset();
  } else {
    retry_.grow();
    settled_at_ = TimePoint::max();
  }
  on_round_();
}

void Claim::withdraw(Closure done) {
  lifetime_.renew();
  probe_.reset();
  timer_->cancel();
  if (!written_ || !store_status_.ok()) return done();
  const auto finish = lifetime_.guard([this, done = std::move(done)] {
    lifetime_.renew();
    done();
  });
  timer_ = runtime_.network.makeTimer(finish);
  timer_->arm(runtime_.env.now() + kRemovalTime);
  store_.remove(key_, record_, finish);
}

}  // namespace moonquake
