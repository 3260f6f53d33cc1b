#pragma once

#include <moonquake/transport.h>
#include <moonquake/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/control/messages.h"
#include "engine/core/range_lookup_cache.h"
#include "engine/core/region_match.h"
#include "engine/core/transport_barriers.h"
#include "engine/core/transport_set.h"
#include "engine/transports/intranode/target/region_exporter.h"
#include "engine/transports/intranode/target/shareable_memory.h"
#include "engine/util/access_permit.h"
#include "engine/util/address_range.h"
#include "engine/util/event_reporter.h"
#include "engine/util/lifetime_guard.h"
#include "engine/util/mutex.h"
#include "engine/util/retry_pacer.h"
#include "engine/util/sharded_mutex.h"

namespace moonquake {

/// A bounded log of the most recently unregistered ranges, each with the engine's uptime at that
/// moment.
class UnregistrationLog {
 public:
  void add(const AddressRange& range, Duration uptime) {
    if (recent_.size() == kCapacity) {
      last_dropped_ = recent_.front().uptime;
      recent_.pop_front();
    }
    recent_.push_back({range, uptime});
  }

  /// Returns an upper bound on when any byte of the range was last unregistered.
  Duration lastOverlapping(const AddressRange& range) const {
    const auto last = std::find_if(recent_.rbegin(), recent_.rend(), [&range](const Entry& entry) {
      return entry.range.base < range.end() && range.base < entry.range.end();
    });
    return last == recent_.rend() ? last_dropped_ : last->uptime;
  }

 private:
  static constexpr std::size_t kCapacity = 256;

  struct Entry {
    AddressRange range;
    Duration uptime;
  };

  std::deque<Entry> recent_;
  Duration last_dropped_{0};
};

/// Tracks this engine's registered memory, and which transports hold each buffer. Thread-safe.
class MemoryRegistry {
 public:
  /// `on_offer_failed` runs when a transport has failed to add a buffer.
  MemoryRegistry(const EngineRuntime& runtime, TransportSet& transports,
                 intranode::ShareableMemory& shareable_memory, intranode::RegionExporter& exporter,
                 TransportBarriers& barriers, Closure on_offer_failed)
      : env_(runtime.env),
        network_(runtime.network),
        transports_(transports),
        shareable_memory_(shareable_memory),
        exporter_(exporter),
        barriers_(barriers),
        reporter_(runtime.reporter),
        on_offer_failed_(std::move(on_offer_failed)) {}

  Status add(const AddressRange& range, const MemoryOptions& options);
  /// Unregisters a buffer; a length of 0 matches any length. `done` runs on any thread, under a
  /// lock, and possibly before this returns. If a transport fails to release the buffer, the range
  /// stays reserved and this can be called again.
  void remove(const AddressRange& range, std::function<void(Status)> done);

  /// Offers every buffer to each current transport that does not hold it yet. Returns false if any
  /// offer failed.
  bool offerAll();
  /// Works like `offerAll`, but only for the buffers whose offer has failed. Those that take long
  /// to fail are offered less often.
  bool retryOffers();

  /// Finds the registration that holds the whole range.
  Status find(const AddressRange& range, RegionMatch& match) const;
  /// Runs `read`, and returns true, if registration `id` holds the range and grants at least
  /// `min_perm`. Unregistering that buffer waits for `read`.
  bool withRegistration(std::uint64_t id, const AddressRange& range, Permission min_perm,
                        const std::function<void(const std::string& location)>& read) const;
  /// Returns a count of unregistrations. While it is unchanged, earlier results of `find` are still
  /// valid.
  std::uint64_t removalCount() const { return removal_count_; }
  bool overlaps(const AddressRange& range) const;
  /// Returns the live registrations, sorted by address.
  std::vector<RegionInfo> describe() const;

 private:
  using TransportList = std::vector<std::shared_ptr<Transport>>;

  /// The transports that hold one buffer. Its lock is held while the buffer is being added or
  /// offered to a transport, which is slow, and is taken before the registry's.
  struct RegionTransports {
    Mutex mutex;
    TransportList holders GUARDED_BY(mutex);
    bool removing GUARDED_BY(mutex) = false;
    TransportMask refused_by GUARDED_BY(mutex) = 0;  ///< The fallbacks that have been counted.
    RetryPacer retries GUARDED_BY(mutex);
  };

  struct Region {
    std::uint64_t id = 0;
    AddressRange range;
    MemoryOptions options;
    /// Whether requests may use it. A region also reserves its range while it is being added or
    /// removed.
    bool live = false;
    bool removal_failed = false;  ///< If set, the region is not live and needs another `remove`.
    bool offer_failed = false;    ///< A transport failed to add it, and will be offered it again.
    TransportMask transports = 0;
    TransportMask source_only = 0;
    std::shared_ptr<RegionTransports> held_by{};
    std::shared_ptr<AccessPermit> reads{};  ///< For `withRegistration`.
    Duration registered_at{0};              ///< The engine's uptime when it was registered.
    TransportMask staged = 0;
    Duration last_unregistered{0};  ///< See RegionInfo.
  };

  static BufferDesc descOf(const Region& region);
  Status reserve(Region& region);
  bool isAddingTransports(const Region& region) const {
    return region.offer_failed || transports_.installPending();
  }
  /// Offers the buffer to each transport that does not hold it, and sets `region` to its new state.
  Status offer(std::uint64_t base, RegionTransports& held_by, Region& region)
      REQUIRES(held_by.mutex);
  bool offerAgain(bool only_failed);
  Status beginRemoval(const AddressRange& range, Region& region, TransportList& holders);
  /// Returns the callback for when every transport has released the region. That waits for
  /// same-host peers, finishes the removal, and then runs `done`.
  StatusCallback afterWithdrawal(const Region& region, StatusCallback done);
  void finishRemoval(const Region& region, const Status& status);
  void erase(const AddressRange& range);

  Env& env_;
  Executor& network_;
  TransportSet& transports_;
  intranode::ShareableMemory& shareable_memory_;
  intranode::RegionExporter& exporter_;
  TransportBarriers& barriers_;
  const EventReporter& reporter_;
  const Closure on_offer_failed_;
  std::atomic<std::uint64_t> removal_count_{0};

  mutable ShardedMutex mutex_;
  std::map<std::uint64_t, Region> regions_ GUARDED_BY(mutex_);  ///< Keyed by base address.
  /// Each shard of the lock guards one.
  mutable std::array<RangeLookupCache<decltype(regions_)>, ShardedMutex::kShards> lookup_caches_;
  UnregistrationLog unregistrations_ GUARDED_BY(mutex_);
  std::uint64_t last_id_ GUARDED_BY(mutex_) = 0;
  GaugeContribution buffer_gauge_ GUARDED_BY(mutex_){reporter_.counters().buffers, 0};
  GaugeContribution byte_gauge_ GUARDED_BY(mutex_){reporter_.counters().buffer_bytes, 0};
  LifetimeGuard lifetime_;
};

/// Determines where a buffer is. It replaces "*" with the detected location, and overrides whatever
/// location was given for GPU memory, so later code can trust "cuda:N". It ignores an invalid
/// range, which the registry then rejects.
Status locateMemory(const EngineRuntime& runtime, const AddressRange& range, std::string& location);

}  // namespace moonquake
