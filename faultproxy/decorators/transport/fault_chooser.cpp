#include "faultproxy/decorators/transport/fault_chooser.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace moonquake::faultproxy {
void FaultChooser::resetPolicy(const FaultPolicy& policy) {
  const std::lock_guard lock(mutex_);
  policy_ = policy;
  may_corrupt_ = faults_ || policy_.status_corrupt_rate > 0;
  submits_ = 0;
  Random seeder(policy.seed);
  submit_random_ = Random(seeder.next());
  status_random_ = Random(seeder.next());
}

void FaultChooser::setFaults(std::shared_ptr<TransportFaults> faults) {
  const std::lock_guard lock(mutex_);
  faults_.swap(faults);
  may_corrupt_ = faults_ || policy_.status_corrupt_rate > 0;
}

std::int64_t FaultChooser::submitCount() const {
  const std::lock_guard lock(mutex_);
  return submits_;
}

bool FaultChooser::failInstall() {
  const std::lock_guard lock(mutex_);
  return policy_.fail_install || (faults_ && faults_->failInstall());
}

std::optional<std::size_t> FaultChooser::refuseSubmit(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  ++submits_;
  const bool over_limit =
      policy_.fail_after_n_submits >= 0 && submits_ > policy_.fail_after_n_submits;
  if (over_limit || submit_random_.chance(policy_.submit_fail_rate)) return 0;
  const auto accepted = faults_ ? faults_->refuseSubmit(requests) : std::nullopt;
  if (!accepted) return std::nullopt;
  return std::min(*accepted, requests.size());
}

Duration FaultChooser::delaySubmit(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  const Duration delay = std::chrono::microseconds(policy_.submit_delay_us);
  return faults_ && !requests.empty() ? delay + faults_->delaySubmit(requests) : delay;
}

TransferStatusEnum FaultChooser::corruptStatus(const Request& request, TransferStatusEnum actual) {
  const std::lock_guard lock(mutex_);
  if (actual == COMPLETED && status_random_.chance(policy_.status_corrupt_rate)) return FAILED;
  const TransferStatusEnum chosen = faults_ ? faults_->corruptStatus(request, actual) : actual;
  return isTerminal(chosen) ? chosen : actual;
}

}  // namespace moonquake::faultproxy
