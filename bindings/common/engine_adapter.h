#pragma once

#include <moonquake/engine.h>
#include <moonquake/internal/cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "bindings/common/named_segment_cache.h"
#include "engine/api/config/settings.h"
#include "engine/util/address_range.h"
#include "engine/util/mutex.h"

namespace moonquake::bindings {

/// Asked every few tens of milliseconds while a call blocks; true ends the call. May be null.
using Interrupted = std::function<bool()>;

/// An engine for callers who name their peers and give addresses as numbers. Thread-safe.
class Node {
 public:
  static Status start(const std::shared_ptr<Config>& config, EngineOptions options,
                      std::unique_ptr<Node>& node);

  Node(const std::shared_ptr<Config>& config, Settings settings, Duration time_per_byte,
       EngineOptions options);

  TransferEngine& engine() { return engine_; }
  const Settings& settings() const { return settings_; }
  /// False if the settings turn it off.
  bool enables(TransportType type) const { return settings_.enabled.at(type); }
  /// An error in a forked child, where a lock may be held for good. Ask before any other call.
  Status checkProcess() const;

  /// All or none. Each must be a GPU's memory, or memory that this process may write. `overlapped`
  /// is set if one was refused that overlaps a registration, or an earlier one of them.
  Status registerBuffers(std::span<const Range> buffers, const MemoryOptions& options,
                         bool* overlapped = nullptr);
  /// As many as it can. The error is the first.
  Status unregisterBuffers(std::span<const std::uint64_t> addresses);

  /// Starts a batch of the requests, which are all for that named segment. Those with no timeout
  /// get the default for their total size. `notification` may be null.
  Status submit(SegmentID segment, std::vector<Request>& requests, const Notification* notification,
                BatchID& batch);
  /// Blocks until nothing touches the batch's local buffers, also if it is interrupted, and frees
  /// the batch.
  Status finish(BatchID batch, const Interrupted& interrupted = nullptr);

  /// The named segment of a peer, for a caller that opens none.
  Status findSegment(const std::string& peer, SegmentID& segment) {
    return names_.find(peer, segment);
  }
  /// Asks the peer now, which also gets past a fence or a restart. Zero is the default timeout.
  Status probe(SegmentID segment, Duration timeout, const Interrupted& interrupted = nullptr);
  /// Asks the peer for the oldest of its buffers that this engine may use. Unlike a probe, it gets
  /// past neither a fence nor a restart. `address` is 0 if there is none.
  Status findFirstBuffer(SegmentID segment, std::uint64_t& address,
                         const Interrupted& interrupted = nullptr);
  /// Connects to the peer ahead of the first transfer, by reading one byte of that buffer.
  Status warmUp(SegmentID segment, const Interrupted& interrupted = nullptr);
  /// If it is interrupted, the fence goes on.
  Status fence(const std::string& peer, const Interrupted& interrupted = nullptr);

  /// Host memory that the engine owns, and has registered.
  Status allocateBuffer(std::size_t length, Permission permission, void*& address);
  /// Only for an address from `allocateBuffer`. After an error it can be called again.
  Status freeBuffer(void* address);

 private:
  bool overlapsRegistration(const Range& range);

  const Settings settings_;
  const Duration time_per_byte_;
  const std::uint32_t fork_depth_;
  const std::shared_ptr<Cuda> cuda_;
  TransferEngine engine_;
  PeerNames names_{engine_};
  Mutex mutex_;
  std::set<void*> allocated_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
