#include "harness/live/slot_address_map.h"

namespace moonquake::live {

void DeviceAddresses::place(std::span<const std::byte> names, std::uint64_t base) {
  shifts_[LOCAL_SEGMENT_ID] = base - reinterpret_cast<std::uint64_t>(names.data());
}

void DeviceAddresses::addPeer(const std::string& segment, std::span<const std::byte> names) {
  peers_[segment] = reinterpret_cast<std::uint64_t>(names.data());
}

// The one buffer that a node serves is at the start of its memory.
void DeviceAddresses::learn(SegmentID handle, SegmentInfo& info) {
  for (SegmentInfo::Buffer& buffer : info.buffers) {
    if (buffer.perm == kLocalReadWrite || buffer.base == peers_.at(info.name)) continue;
    shifts_[handle] = buffer.base - peers_.at(info.name);
    buffer.base = peers_.at(info.name);
  }
}

std::uint64_t DeviceAddresses::shift(SegmentID handle) const {
  const auto known = shifts_.find(handle);
  return known == shifts_.end() ? 0 : known->second;
}

std::vector<Request> DeviceAddresses::real(std::vector<Request> requests) const {
  for (Request& request : requests) {
    request.source = real(request.source);
    request.target_offset += shift(request.target_id);
  }
  return requests;
}

Request DeviceAddresses::named(Request request) const {
  const auto source = reinterpret_cast<std::uint64_t>(request.source);
  request.source = reinterpret_cast<void*>(source - shift(LOCAL_SEGMENT_ID));
  return request;
}

std::vector<Request> DeviceAddresses::named(std::vector<Request> requests) const {
  for (Request& request : requests) request = named(request);
  return requests;
}

}  // namespace moonquake::live
