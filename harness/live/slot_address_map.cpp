#include "harness/live/slot_address_map.h"

namespace moonquake::live {

void SlotAddressMap::setLocalBase(std::span<const std::byte> logical_slots, std::uint64_t base) {
  local_offset_ = base - reinterpret_cast<std::uint64_t>(logical_slots.data());
}

void SlotAddressMap::addPeer(const std::string& segment, std::span<const std::byte> logical_slots) {
  peer_logical_bases_[segment] = reinterpret_cast<std::uint64_t>(logical_slots.data());
}

// A node serves exactly one buffer, which is at the start of its memory.
void SlotAddressMap::recordPeerBase(SegmentID handle, SegmentInfo& info) {
  for (SegmentInfo::Buffer& buffer : info.buffers) {
    if (buffer.perm == kLocalReadWrite || buffer.base == peer_logical_bases_.at(info.name))
      continue;
    offsets_[handle] = buffer.base - peer_logical_bases_.at(info.name);
    buffer.base = peer_logical_bases_.at(info.name);
  }
}

std::uint64_t SlotAddressMap::offsetFor(SegmentID handle) const {
  const auto known = offsets_.find(handle);
  return known == offsets_.end() ? 0 : known->second;
}

std::vector<Request> SlotAddressMap::toActual(std::vector<Request> requests) const {
  for (Request& request : requests) {
    request.source = toActual(request.source);
    request.target_offset += offsetFor(request.target_id);
  }
  return requests;
}

Request SlotAddressMap::toLogical(Request request) const {
  const auto source = reinterpret_cast<std::uint64_t>(request.source);
  request.source = reinterpret_cast<void*>(source - local_offset_);
  return request;
}

std::vector<Request> SlotAddressMap::toLogical(std::vector<Request> requests) const {
  for (Request& request : requests) request = toLogical(request);
  return requests;
}

}  // namespace moonquake::live
