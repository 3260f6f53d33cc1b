// What the NICs of one host share: the lock, the clock, the wire and the report of misuse.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace moonquake::soft {

class Chassis {
 public:
  /// Every way into the device holds one of these, and all of the device's state is under it.
  /// Misuse is reported on release, so that the user's callback may call the device.
  class Guard {
   public:
    explicit Guard(Chassis& chassis) : chassis_(chassis) { chassis_.mutex_.lock(); }
    ~Guard();

    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    Chassis& chassis_;
  };

  Chassis(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire, SoftRdmaOptions options);

  const SoftRdmaOptions& options() const { return options_; }
  TimePoint now() { return env_->now(); }
  SoftWire& wire() { return *wire_; }
  Executor& executor() { return *executor_; }

  /// `what` goes into traces, so it names no address.
  void misuse(std::string what) { misuses_.push_back(std::move(what)); }

  std::uint64_t random();

 private:
  std::shared_ptr<Env> env_;
  std::shared_ptr<SoftWire> wire_;
  SoftRdmaOptions options_;
  std::unique_ptr<Executor> executor_;
  std::mutex mutex_;
  std::vector<std::string> misuses_;
  std::uint64_t random_state_;
};

}  // namespace moonquake::soft
