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

/// A blocking call polls this every 50 ms, and ends early if it returns true. It may be null.
using InterruptCheck = std::function<bool()>;

/// Adapts a TransferEngine for the C and Python bindings, whose callers refer to peers by name and
/// pass addresses as integers. It is thread-safe.
class EngineAdapter {
 public:
  static Status start(const std::shared_ptr<Config>& config, EngineOptions options,
                      std::unique_ptr<EngineAdapter>& adapter);

  EngineAdapter(const std::shared_ptr<Config>& config, EngineSettings settings,
                Duration time_per_byte, EngineOptions options);

  TransferEngine& engine() { return engine_; }
  const EngineSettings& settings() const { return settings_; }
  /// Returns false if the settings disable the transport.
  bool isEnabled(TransportType type) const { return settings_.enabled.at(type); }
  /// Returns an error in a forked child, where a lock may be held forever. Call it before any other
  /// method.
  Status checkNotForked() const;

  /// Registers all of the buffers or none. Each must be GPU memory, or memory that this process may
  /// write. `overlapped` is set if a refused buffer overlaps a registration or an earlier buffer of
  /// the list.
  Status registerBuffers(std::span<const AddressRange> buffers, const MemoryOptions& options,
                         bool* overlapped = nullptr);
  /// Unregisters as many buffers as it can, and returns the first error.
  Status unregisterBuffers(std::span<const std::uint64_t> addresses);

  /// The default timeout of the requests of a batch with this total size.
  Duration timeoutFor(std::uint64_t bytes) const;
  /// Submits the requests as a new batch. `notification` may be null.
  Status submit(const std::vector<Request>& requests, const Notification* notification,
                BatchID& batch);
  /// Blocks until nothing touches the batch's local buffers, even if it is interrupted, and then
  /// frees the batch.
  Status waitAndFree(BatchID batch, const InterruptCheck& interrupted = nullptr);

  /// Finds a peer's named segment, for a caller that does not open segments itself.
  Status findSegment(const std::string& peer, SegmentID& segment) {
    return segment_cache_.findOrOpen(peer, segment);
  }
  /// Contacts the peer now, which also clears a fence and acknowledges a restart. A `timeout` of
  /// zero means the default.
  Status probe(SegmentID segment, Duration timeout, const InterruptCheck& interrupted = nullptr);
  /// Asks the peer for the oldest of its buffers that this engine may access. Unlike `probe`, it
  /// clears no fence and acknowledges no restart. `address` is 0 if there is no such buffer.
  Status findFirstBuffer(SegmentID segment, std::uint64_t& address,
                         const InterruptCheck& interrupted = nullptr);
  /// Connects to the peer ahead of the first transfer, by reading one byte of its first buffer.
  Status warmUp(SegmentID segment, const InterruptCheck& interrupted = nullptr);
  /// An interruption ends the wait, but the fence still proceeds.
  Status fence(const std::string& peer, const InterruptCheck& interrupted = nullptr);

  /// Allocates and registers host memory that the engine owns.
  Status allocateBuffer(std::size_t length, Permission permission, void*& address);
  /// `address` must come from `allocateBuffer`. After an error, the call can be retried.
  Status freeBuffer(void* address);

 private:
  bool overlapsRegistration(const AddressRange& range);

  const EngineSettings settings_;
  const Duration time_per_byte_;
  const std::uint32_t fork_depth_;
  const std::shared_ptr<Cuda> cuda_;
  TransferEngine engine_;
  NamedSegmentCache segment_cache_{engine_};
  Mutex mutex_;
  std::set<void*> allocated_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::bindings
