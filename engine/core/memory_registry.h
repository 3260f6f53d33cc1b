#pragma once

#include <moonquake/transport.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/control/messages.h"
#include "engine/core/range_lookup_cache.h"
#include "engine/core/region_match.h"
#include "engine/core/transport_barriers.h"
#include "engine/core/transport_set.h"
#include "engine/core/withdrawals.h"
#include "engine/transports/intranode/target/region_exporter.h"
#include "engine/transports/intranode/target/shareable_memory.h"
#include "engine/util/event_reporter.h"
#include "engine/util/lifetime_guard.h"
#include "engine/util/mutex.h"

namespace moonquake {

/// This engine's registered memory, and which transports hold each buffer. Thread-safe.
class Registry {
 public:
  /// `on_unclaimed` runs when a transport has failed to take a buffer.
  Registry(const Runtime& runtime, TransportSet& transports, nearby::Backings& backings,
           nearby::Lender& lender, Waits& waits, Closure on_unclaimed)
      : network_(runtime.network),
        transports_(transports),
        backings_(backings),
        lender_(lender),
        waits_(waits),
        reporter_(runtime.reporter),
        on_unclaimed_(std::move(on_unclaimed)) {}

  Status add(const Range& range, const MemoryOptions& options);
  /// `done` runs on any thread, under a lock, perhaps before this returns. A length of 0 matches
  /// any. After an error from the withdrawal the range stays blocked, and this can be called again.
  void remove(const Range& range, std::function<void(Status)> done);

  /// Offers every buffer to each current transport that has not taken it. False if one failed.
  bool offerAll();

  /// The one registration that holds the whole range.
  Status find(const Range& range, RegionMatch& match) const;
  /// Runs `read` if that registration holds the range and has at least that permission. It cannot
  /// be unregistered meanwhile, so `read` must be quick.
  bool whileRegistered(std::uint64_t id, const Range& range, Permission least,
                       const std::function<void(const std::string& location)>& read) const;
  /// While this stays the same, what `find` has found is still there.
  std::uint64_t removals() const { return removals_; }
  bool overlaps(const Range& range) const;
  /// By rising address.
  std::vector<RegionInfo> describe() const;

 private:
  using Holders = std::vector<std::shared_ptr<Transport>>;

  /// The transports that hold one buffer. Its lock is held while another takes it.
  struct Holding {
    Mutex mutex;
    Holders holders GUARDED_BY(mutex);
    bool retired GUARDED_BY(mutex) = false;
  };

  struct Region {
    std::uint64_t id = 0;
    Range range;
    MemoryOptions options;
    /// A region is in the table, and so blocks its range, from before it is live until after.
    bool live = false;
    bool removal_failed = false;  ///< It is not live, and awaits another `remove`.
    bool refused = false;         ///< By a transport, to which it will be offered again.
    TransportMask transports = 0;
    TransportMask source_only = 0;
    std::shared_ptr<Holding> holding{};
    Duration since{0};  ///< The engine's uptime when it was made.
    TransportMask staged = 0;
    Duration vacated{0};  ///< As in RegionInfo.
  };

  static BufferDesc descOf(const Region& region);
  Status reserve(Region& region);
  bool isGaining(const Region& region) const { return region.refused || transports_.awaitsOne(); }
  Status offer(Region& region) REQUIRES(offer_mutex_);
  Status retire(const Range& range, Region& region, Holders& holders);
  /// What must follow when every transport has let go of the region, and then `done`.
  StatusCallback afterWithdrawal(const Region& region, StatusCallback done);
  void finishRemoval(const Region& region, const Status& status);
  void erase(const Range& range);

  Executor& network_;
  TransportSet& transports_;
  nearby::Backings& backings_;
  nearby::Lender& lender_;
  Waits& waits_;
  const Reporter& reporter_;
  const Closure on_unclaimed_;
  std::atomic<std::uint64_t> removals_{0};

  /// Held while transports take buffers, which is slow; look-ups and removals never take it. Taken
  /// before a holding's lock, and that before `mutex_`.
  Mutex offer_mutex_;

  mutable Mutex mutex_;
  std::map<std::uint64_t, Region> regions_ GUARDED_BY(mutex_);  ///< By address.
  mutable RangeHints<decltype(regions_)> hints_ GUARDED_BY(mutex_);
  Withdrawals withdrawals_ GUARDED_BY(mutex_);
  std::uint64_t ids_issued_ GUARDED_BY(mutex_) = 0;
  Share counted_ GUARDED_BY(mutex_){reporter_.counters().buffers, 0};
  Share counted_bytes_ GUARDED_BY(mutex_){reporter_.counters().buffer_bytes, 0};
  Lifetime lifetime_;
};

}  // namespace moonquake
