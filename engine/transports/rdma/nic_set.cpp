#include "engine/transports/rdma/nic_set.h"

#include <algorithm>
#include <utility>

namespace moonquake::rdma {

using namespace std::chrono_literals;

NicSet::NicSet(const EngineRuntime& runtime, BuiltinTransport& transport,
               std::function<void(const Nic&)> on_up)
    : runtime_(runtime),
      transport_(transport),
      on_up_(std::move(on_up)),
      recovery_backoff_(4ms, 500ms),
      recovery_timer_(runtime.network.makeTimer([this] { startRecovery(); })) {}

Status NicSet::open(Verbs& verbs) {
  const std::vector<std::string> present = verbs.deviceNames();
  const std::vector<std::string>& configured = runtime_.settings.rdma.devices;
  Status error = Status::NotFound("this machine has no RDMA device");
  for (const std::string& name : configured.empty() ? present : configured) {
    Nic::Delegate& delegate = *this;
    Nic& nic =
        *nics_.emplace_back(std::make_unique<Nic>(runtime_, verbs, delegate, nics_.size(), name));
    if (Status status = nic.open(); !status.ok()) {
      error = status;
      continue;
    }
    nic.start();
  }
  if (std::ranges::none_of(nics_, &Nic::usable)) return error;
  if (!std::ranges::all_of(nics_, &Nic::usable)) {
    runtime_.reporter.log(LogLevel::kWarning,
                          "a NIC could not be opened, and will be retried: " + error.message());
    scheduleRecovery();
  }
  return {};
}

void NicSet::stopRecovery() {
  recovery_ = RecoveryState::kRunning;  // This keeps another recovery from starting.
  recovery_timer_->cancel();
  lifetime_.invalidate();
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

void NicSet::leakResources() {
  for (const auto& nic : nics_) nic->leakResources();
}

Status NicSet::pin(RdmaBuffer& buffer) {
  Status error;
  bool any_pinned = false;
  for (const auto& nic : nics_) {
    if (!nic->isOpen()) continue;
    const Status status = buffer.pin(*nic);
    any_pinned = any_pinned || status.ok();
    if (!status.ok()) error = status.withContext(nic->name());
  }
  // After a failure the buffer would be destroyed, and nothing would be left to deregister those
  // MRs.
  any_pinned = any_pinned || buffer.hasUndestroyedMrs();
  if (!any_pinned || error.ok()) return error;
  runtime_.reporter.log(LogLevel::kWarning,
                        "a buffer is not yet registered with every NIC: " + error.message());
  runtime_.network.post(lifetime_.guard([this] {
    pins_missing_ = true;
    scheduleRecovery();
  }));
  return {};
}

void NicSet::onNicLost(const Nic& nic, const std::string& why) {
  runtime_.reporter.log(LogLevel::kWarning, nic.name() + " has failed: " + why);
  recovery_backoff_.reset();
  if (recovery_ == RecoveryState::kRunning) return;
  // Recovery starts at once, because a driver cannot reset a device that is still open.
  recovery_ = RecoveryState::kScheduled;
  recovery_timer_->arm(runtime_.env.now());
}

void NicSet::scheduleRecovery() {
  if (recovery_ != RecoveryState::kIdle) return;
  recovery_ = RecoveryState::kScheduled;
  recovery_timer_->arm(runtime_.env.now() + recovery_backoff_.delay());
  recovery_backoff_.grow();
}

void NicSet::startRecovery() {
  recovery_ = RecoveryState::kRunning;
  pins_missing_ = false;
  std::vector<Nic*> broken;
  for (const auto& nic : nics_) {
    if (!nic->usable() && nic->stop().ok()) broken.push_back(nic.get());
  }
  transport_.withAllBuffers([this, broken](BufferList buffers) {
    std::vector<Nic*> reopened = broken;
    const bool all_pinned = recoverNics(reopened, buffers);
    runtime_.network.post(
        lifetime_.guard([this, reopened, all_pinned] { onRecoveryDone(reopened, all_pinned); }));
  });
}

Status NicSet::reopen(Nic& nic, BufferList buffers) {
  for (TransportBuffer* buffer : buffers) {
    Status status = static_cast<RdmaBuffer*>(buffer)->unpinFrom(nic.index());
    if (!status.ok()) return status;
  }
  return nic.open();
}

bool NicSet::recoverNics(std::vector<Nic*>& broken, BufferList buffers) const {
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
    for (TransportBuffer* buffer : buffers) {
      all_pinned = static_cast<RdmaBuffer*>(buffer)->pin(*nic).ok() && all_pinned;
    }
  }
  return all_pinned;
}

void NicSet::onRecoveryDone(const std::vector<Nic*>& reopened, bool all_pinned) {
  recovery_ = RecoveryState::kIdle;
  for (Nic* nic : reopened) {
    nic->start();
    ++reopen_count_;
    runtime_.reporter.log(LogLevel::kInfo, nic->name() + " is open again");
    on_up_(*nic);
  }
  if (!all_pinned || pins_missing_ || !std::ranges::all_of(nics_, &Nic::usable))
    return scheduleRecovery();
  recovery_backoff_.reset();
}

}  // namespace moonquake::rdma
