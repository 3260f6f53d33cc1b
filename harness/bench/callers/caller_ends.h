// The two ends of a case that runs through a Caller, in ordinary memory that the caller owns.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/bench/bench_case.h"
#include "harness/bench/callers/caller.h"
#include "harness/bench/worker_process.h"

namespace moonquake::bench {

struct CallerCase {
  BenchCase bench_case{};
  std::string interface{};  ///< As for `makeCaller`.
  bool notifies = false;    ///< Whether a notification follows each batch.

  /// The pages lie side by side, as those of a KV cache do.
  BufferLayout layout() const { return {bench_case.size, bench_case.buffers, false}; }
};

/// Maps private memory without touching it.
std::shared_ptr<std::byte> mapPrivateMemory(std::uint64_t bytes);

/// An engine with a case's pages registered.
class CallerEnd {
 public:
  CallerEnd(const CallerCase& caller_case, BufferRole role);

  Caller& caller() { return *caller_; }
  std::byte* base() const { return memory_.get(); }
  /// These do nothing on the null device, which moves no data.
  void fill();
  void verify();

 private:
  const BufferLayout layout_;
  const BufferRole role_;
  std::shared_ptr<std::byte> memory_;  ///< It must outlive the engine.
  std::unique_ptr<Caller> caller_;
};

/// A CallerEnd in a forked process. WorkerProcess says when it is safe to fork one.
class CallerTarget {
 public:
  explicit CallerTarget(const CallerCase& caller_case);

  const std::string& name() const { return name_; }
  std::uint64_t address() const { return address_; }
  void fill() const { ask("fill"); }
  void verify() const { ask("verify"); }
  /// The number that have arrived so far.
  std::uint64_t notifications() const { return ask("count"); }

 private:
  std::uint64_t ask(const std::string& command) const;

  WorkerProcess process_;
  std::string name_;
  std::uint64_t address_ = 0;
};

/// Sends a case's batches to one target. Every page is in a batch, in an order that is random at
/// both ends. Its methods throw CaseFailed.
class CallerRunner {
 public:
  /// This opens the target, and transfers nothing.
  CallerRunner(CallerCase caller_case, CallerEnd& initiator, const CallerTarget& target);

  /// Runs for that long, and then restores the destination's pattern.
  void warmUp(Duration time, std::uint64_t threads);
  /// Each thread sends one batch after another, and at least one. Returns the number of requests.
  std::uint64_t run(Duration time, std::uint64_t threads);
  /// Sends the batches that `run` has not reached, and checks the bytes and the notifications.
  void finish();

 private:
  const CallerCase case_;
  CallerEnd& initiator_;
  const CallerTarget& target_;
  std::vector<Closure> batches_;
  std::atomic<std::uint64_t> sent_batches_ = 0;
  std::uint64_t warm_up_batches_ = 0;
};

}  // namespace moonquake::bench
