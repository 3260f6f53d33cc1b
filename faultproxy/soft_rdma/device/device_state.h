// The state that all NICs of one software RDMA host share: the lock, the clock, the wire and the
// misuse reports.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/util/random.h"

namespace moonquake::soft {

class DeviceState {
 public:
  /// Every entry point of the device holds this lock, which guards all of the device's state.
  /// Misuse is reported after unlocking, so that the user's callback may call the device.
  class LockGuard {
   public:
    explicit LockGuard(DeviceState& state) : state_(state) { state_.mutex_.lock(); }
    ~LockGuard();

    LockGuard(const LockGuard&) = delete;
    LockGuard& operator=(const LockGuard&) = delete;

   private:
    DeviceState& state_;
  };

  DeviceState(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire, SoftRdmaOptions options);

  const SoftRdmaOptions& options() const { return options_; }
  TimePoint now() { return env_->now(); }
  SoftWire& wire() { return *wire_; }
  Executor& executor() { return *executor_; }

  /// `what` ends up in traces, so it must contain no memory address.
  void reportMisuse(std::string what) { misuses_.push_back(std::move(what)); }

  std::uint64_t random();

 private:
  std::shared_ptr<Env> env_;
  std::shared_ptr<SoftWire> wire_;
  SoftRdmaOptions options_;
  std::unique_ptr<Executor> executor_;
  std::mutex mutex_;
  std::vector<std::string> misuses_;
  Random random_;
};

}  // namespace moonquake::soft
