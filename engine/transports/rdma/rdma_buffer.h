#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/platform/topology/topology.h"
#include "engine/transports/common/attempt.h"
#include "engine/transports/rdma/nic.h"
#include "engine/util/mutex.h"

namespace moonquake::rdma {

using NicList = std::span<const std::unique_ptr<Nic>>;

/// The key for an address, and how many bytes from there it covers at most.
struct Key {
  std::uint32_t key = 0;
  std::uint64_t reach = 0;
};

/// A buffer, registered with the NICs that will have it, in chunks that each can take. Thread-safe,
/// if one thread at a time pins and unpins.
class PinnedBuffer final : public ServedBuffer {
 public:
  PinnedBuffer(const BufferDesc& desc, std::size_t nic_count)
      : ServedBuffer(desc), nic_count_(nic_count), pins_(nic_count) {}

  /// It has keys for all of it or for none. Harmless a second time.
  Status pin(const Nic& nic);
  /// Afterwards it has no keys there. An MR that cannot be deregistered is kept for the next call.
  Status unpinFrom(std::size_t nic);
  /// From every NIC, and for good.
  Status unpin() override;
  /// Whether it keeps such an MR. For the thread that pins.
  bool hasUndestroyedMrs() const { return !undestroyed_.empty(); }

  /// None if it is not pinned on that NIC.
  std::optional<Key> localKey(std::size_t nic, const std::byte* address) const;
  AskKeys::Reply remoteKeys() const;

  // Set before any other thread sees the buffer.
  Detours detours;
  int flush_gpu = -1;  ///< Its own, if that must flush what a NIC writes.

 private:
  struct Pin {
    std::uint64_t chunk_bytes = 0;
    std::vector<Mr> mrs;
  };

  /// Together with those that are left from earlier calls.
  Status deregister(std::size_t nic, std::vector<Mr> mrs);
  Status registerChunk(const Nic& nic, std::uint64_t address, std::uint64_t bytes, Mr& mr) const;

  const std::size_t nic_count_;
  mutable Mutex mutex_;                         ///< Never held over a verbs call.
  std::vector<Pin> pins_ GUARDED_BY(mutex_);    ///< By NIC.
  std::multimap<std::size_t, Mr> undestroyed_;  ///< Likewise.
  bool leaving_ = false;
};

/// None if the peer's keys do not cover that address and NIC.
std::optional<Key> remoteKey(const AskKeys::Reply& keys, std::size_t nic, std::uint64_t address);

}  // namespace moonquake::rdma
