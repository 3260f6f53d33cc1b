// Threads that call a node's engine on their own account, as the other parts of an application do.
//
// The harness makes one call at a time, so only submissions and polls would ever overlap. These
// threads open, refresh and close handles, register and unregister buffers, and read from a peer
// into each other's buffers through one batch. They know nothing of the faults, so they check only
// what the engine promises under every fault.
#pragma once

#include <moonquake/engine.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace moonquake::live {

/// The engine may use the callers' buffers and callbacks until it is destroyed. So call `stop`,
/// destroy the engine, and only then destroy this.
class ExtraCallers {
 public:
  /// Takes the call that broke its contract. It may run on any thread.
  using BreachHandler = std::function<void(const std::string& call, const Status& why)>;

  ExtraCallers(TransferEngine& engine, std::size_t threads, std::uint64_t seed,
               BreachHandler on_breach);
  ~ExtraCallers();
  ExtraCallers(const ExtraCallers&) = delete;
  ExtraCallers& operator=(const ExtraCallers&) = delete;

  /// Has each thread make a few calls, once it has finished its earlier ones. They read from the
  /// target of `sample`.
  void wake(const Request& sample);
  /// Has each thread unregister its buffer, which is to overlap the engine's shutdown.
  void releaseBuffers();
  void stop();

 private:
  class Caller;

  TransferEngine& engine_;
  BreachHandler on_breach_;
  std::atomic<BatchID> shared_batch_{0};
  std::vector<std::unique_ptr<Caller>> callers_;
};

}  // namespace moonquake::live
