#pragma once

#include <moonquake/events.h>
#include <moonquake/metrics.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>

#include "engine/util/mutex.h"
#include "engine/util/transport_types.h"

namespace moonquake {

using Count = std::atomic<std::uint64_t>;

/// One object's part of a gauge, which it takes with it however it ends. Guarded as that object is.
class Share {
 public:
  Share(Count& gauge, std::uint64_t amount) : gauge_(gauge) { set(amount); }
  ~Share() { set(0); }

  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  std::uint64_t get() const { return amount_; }
  void set(std::uint64_t amount) {
    gauge_ += amount - amount_;
    amount_ = amount;
  }

 private:
  Count& gauge_;
  std::uint64_t amount_ = 0;
};

/// What EngineMetrics is read from. The engine only writes here, so nothing that it does depends on
/// a count. Thread-safe, and a task that completes takes no lock.
class Counters {
 public:
  struct Nic {
    Count rails_up;
    Count rails_down;
    Count faults;
    Count failovers;
  };

  /// Completed tasks that are counted as one.
  struct Completions {
    TransportType transport = UNSPEC;
    Request::OpCode opcode = Request::READ;
    Duration latency{0};  ///< Of each.
    std::uint64_t tasks = 0;
    std::uint64_t bytes = 0;
  };

  void noteEvent(const Event& event);
  void noteCompleted(const Completions& alike);
  /// Lasts as long as this object.
  Nic& nic(int index);

  EngineMetrics read() const;

  std::atomic<bool> available;
  Count submitted_tasks;  ///< Raised before any of those tasks can end.
  Count batches;
  Count segments;
  Count buffers;
  Count buffer_bytes;
  Count sessions;
  Count tcp_streams;
  Count queue_pairs;

 private:
  struct Traffic {
    Count bytes;
    Count latency_nanoseconds;
    std::array<Count, kLatencyBoundsMicroseconds.size() + 1> latency_buckets;

    EngineMetrics::Traffic read() const;
  };

  struct PerTransport {
    Traffic reads;
    Traffic writes;
    Count failovers;
    Count connects;
  };

  PerTransport& of(TransportType transport) { return transports_[transport - UNSPEC]; }

  std::array<PerTransport, kTransportTypeCount + 1> transports_;
  std::array<Count, 256> failed_tasks_;  ///< For any value of a FailureReason.
  Count rejected_messages_;
  mutable Mutex mutex_;
  std::map<int, Nic> nics_ GUARDED_BY(mutex_);
};

}  // namespace moonquake
