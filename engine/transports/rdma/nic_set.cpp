#include "engine/transports/rdma/nic_set.h"

#include <algorithm>
#include <utility>

namespace moonquake::rdma {

using namespace std::chrono_literals;

NicSet::NicSet(const Runtime& runtime, NetTransport& transport,
               std::function<void(const Nic&)> on_up)
    : runtime_(runtime),
      transport_(transport),
      on_up_(std::move(on_up)),
      mend_spacing_(4ms, 500ms),
      mend_timer_(runtime.network.makeTimer([this] { mend(); })) {}

Status NicSet::open(Verbs& verbs) {
  const std::vector<std::string> present = verbs.deviceNames();
  const std::vector<std::string>& chosen = runtime_.settings.rdma.devices;
  Status trouble = Status::NotFound("this machine has no RDMA device");
  for (const std::string& name : chosen.empty() ? present : chosen) {
    Nic::Owner& owner = *this;
    Nic& nic =
        *nics_.emplace_back(std::make_unique<Nic>(runtime_, verbs, owner, nics_.size(), name));
    if (Status status = nic.open(); !status.ok()) {
      trouble = status;
      continue;
    }
    nic.start();
  }
  if (std::ranges::none_of(nics_, &Nic::usable)) return trouble;
  if (!std::ranges::all_of(nics_, &Nic::usable)) {
    runtime_.reporter.log(LogLevel::kWarning, "not yet using " + trouble.message());
    mendLater();
  }
  return {};
}

void NicSet::stopMending() {
  mending_ = Mending::kNow;  // Which keeps another round from starting.
  mend_timer_->cancel();
  lifetime_.renew();
}

Status NicSet::close() {
  Status first_error;
  for (const auto& nic : nics_) {
    Status status = nic->stop();
    if (status.ok()) status = nic->close();
    if (first_error.ok()) first_error = status;
  }
  return first_error;
}

void NicSet::abandon() {
  for (const auto& nic : nics_) nic->abandon();
}

Status NicSet::pin(PinnedBuffer& buffer) {
  Status refusal;
  bool taken = false;
  for (const auto& nic : nics_) {
    if (!nic->isOpen()) continue;
    const Status status = buffer.pin(*nic);
    taken = taken || status.ok();
    if (!status.ok()) refusal = status.withContext(nic->name());
  }
  // A buffer that is refused is destroyed, and nothing would be left to deregister those MRs.
  taken = taken || buffer.hasUndestroyedMrs();
  if (!taken || refusal.ok()) return refusal;
  runtime_.reporter.log(LogLevel::kWarning,
                        "a buffer is not on every NIC yet: " + refusal.message());
  runtime_.network.post(lifetime_.guard([this] {
    pins_missing_ = true;
    mendLater();
  }));
  return {};
}

void NicSet::onNicLost(const Nic& nic, const std::string& why) {
  runtime_.reporter.log(LogLevel::kWarning, nic.name() + " has failed: " + why);
  mend_spacing_.reset();
  if (mending_ == Mending::kNow) return;
  // At once, as a driver cannot reset a device that is still open.
  mending_ = Mending::kLater;
  mend_timer_->arm(runtime_.env.now());
}

void NicSet::mendLater() {
  if (mending_ != Mending::kNo) return;
  mending_ = Mending::kLater;
  mend_timer_->arm(runtime_.env.now() + mend_spacing_.wait());
  mend_spacing_.grow();
}

void NicSet::mend() {
  mending_ = Mending::kNow;
  pins_missing_ = false;
  std::vector<Nic*> broken;
  for (const auto& nic : nics_) {
    if (!nic->usable() && nic->stop().ok()) broken.push_back(nic.get());
  }
  transport_.withAllBuffers([this, broken](Buffers buffers) {
    std::vector<Nic*> reopened = broken;
    const bool all_pinned = repair(reopened, buffers);
    runtime_.network.post(
        lifetime_.guard([this, reopened, all_pinned] { onRepaired(reopened, all_pinned); }));
  });
}

Status NicSet::reopen(Nic& nic, Buffers buffers) {
  for (ServedBuffer* buffer : buffers) {
    Status status = static_cast<PinnedBuffer*>(buffer)->unpinFrom(nic.index());
    if (!status.ok()) return status;
  }
  return nic.open();
}

bool NicSet::repair(std::vector<Nic*>& broken, Buffers buffers) const {
  for (Nic* nic : std::exchange(broken, {})) {
    if (const Status status = reopen(*nic, buffers); status.ok()) {
      broken.push_back(nic);
    } else {
      runtime_.reporter.log(LogLevel::kDebug, status.message());
    }
  }
  bool all_pinned = true;
  for (const auto& nic : nics_) {
    if (!nic->isOpen()) continue;
    for (ServedBuffer* buffer : buffers) {
      all_pinned = static_cast<PinnedBuffer*>(buffer)->pin(*nic).ok() && all_pinned;
    }
  }
  return all_pinned;
}

void NicSet::onRepaired(const std::vector<Nic*>& reopened, bool all_pinned) {
  mending_ = Mending::kNo;
  for (Nic* nic : reopened) {
    nic->start();
    ++reopenings_;
    runtime_.reporter.log(LogLevel::kInfo, nic->name() + " is open again");
    on_up_(*nic);
  }
  if (!all_pinned || pins_missing_ || !std::ranges::all_of(nics_, &Nic::usable)) return mendLater();
  mend_spacing_.reset();
}

}  // namespace moonquake::rdma
