#include "faultproxy/transport/fault_chooser.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace moonquake::faultproxy {
namespace {

/// SplitMix64. The standard's distributions differ between libraries, and a seed must not.
std::uint64_t next(std::uint64_t& stream) {
  std::uint64_t bits = stream += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

bool happens(double chance, std::uint64_t& stream) {
  return static_cast<double>(next(stream) >> 11) * 0x1p-53 < chance;
}

}  // namespace

void FaultChooser::resetPolicy(const FaultPolicy& policy) {
  const std::lock_guard lock(mutex_);
  policy_ = policy;
  may_corrupt_ = faults_ || policy_.status_corrupt_rate > 0;
  submits_ = 0;
  std::uint64_t seeder = policy.seed;
  submit_stream_ = next(seeder);
  status_stream_ = next(seeder);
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
  const bool spent = policy_.fail_after_n_submits >= 0 && submits_ > policy_.fail_after_n_submits;
  if (spent || happens(policy_.submit_fail_rate, submit_stream_)) return 0;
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
  if (!may_corrupt_) return actual;
  const std::lock_guard lock(mutex_);
  if (actual == COMPLETED && happens(policy_.status_corrupt_rate, status_stream_)) return FAILED;
  const TransferStatusEnum chosen = faults_ ? faults_->corruptStatus(request, actual) : actual;
  return isTerminal(chosen) ? chosen : actual;
}

}  // namespace moonquake::faultproxy
