// Translates between the logical and the actual addresses of slots, for one incarnation of one
// node.
//
// The workload refers to a slot by one logical address for the whole run. But CUDA or the engine's
// allocator places the slots anew in each incarnation, and in a file they start at 0. For slots in
// the harness's own memory, the two addresses are the same.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace moonquake::live {

class SlotAddressMap {
 public:
  /// Records that this node's slots actually lie at `base`.
  void setLocalBase(std::span<const std::byte> logical_slots, std::uint64_t base);
  void addPeer(const std::string& segment, std::span<const std::byte> logical_slots);

  /// Records where a handle's peer actually has its slots, and rewrites `info` to their logical
  /// address.
  void recordPeerBase(SegmentID handle, SegmentInfo& info);
  /// Whether the actual addresses of that handle's slots differ from the logical ones. Batches
  /// outlive their handles, so this also works for a closed handle.
  bool isRelocated(SegmentID handle) const { return offsets_.contains(handle); }
  bool areLocalSlotsRelocated() const { return local_offset_ != 0; }

  template <typename T>
  T* toActual(T* logical) const {
    return reinterpret_cast<T*>(reinterpret_cast<std::uint64_t>(logical) + local_offset_);
  }
  std::vector<Request> toActual(std::vector<Request> requests) const;
  /// Translates only `source`, by which a fault recognises the task that a request belongs to.
  Request toLogical(Request request) const;
  std::vector<Request> toLogical(std::vector<Request> requests) const;

 private:
  std::uint64_t offsetFor(SegmentID handle) const;

  std::map<std::string, std::uint64_t> peer_logical_bases_;  ///< By segment name.
  std::map<SegmentID, std::uint64_t> offsets_;  ///< Actual minus logical address, modulo 2^64.
  /// That of the requests' sources. The slots that the node serves, to itself too, may lie
  /// elsewhere.
  std::uint64_t local_offset_ = 0;
};

}  // namespace moonquake::live
