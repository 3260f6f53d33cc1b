// The workload names a slot by one address for the whole run, but CUDA or the engine's allocator
// decides anew in each of a node's lives where its slots lie, and in a file they start at 0. This
// translates, for one life of one node. Addresses in the harness's own memory stay as they are.
#pragma once

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace moonquake::live {

class DeviceAddresses {
 public:
  /// This node's slots, which have those names, lie at `base`.
  void place(std::span<const std::byte> names, std::uint64_t base);
  void addPeer(const std::string& segment, std::span<const std::byte> names);

  /// Notes where a handle finds its peer's slots, and puts their names in `info`.
  void learn(SegmentID handle, SegmentInfo& info);
  /// Whether those slots lie elsewhere than their names say. Batches outlast their handles, so this
  /// still answers for one that is closed.
  bool moved(SegmentID handle) const { return shifts_.contains(handle); }

  template <typename T>
  T* real(T* name) const {
    return reinterpret_cast<T*>(reinterpret_cast<std::uint64_t>(name) + shift(LOCAL_SEGMENT_ID));
  }
  std::vector<Request> real(std::vector<Request> requests) const;
  /// Only `source`, which is how a fault tells whose a request is.
  Request named(Request request) const;
  std::vector<Request> named(std::vector<Request> requests) const;

 private:
  std::uint64_t shift(SegmentID handle) const;

  std::map<std::string, std::uint64_t> peers_;  ///< The name of each one's first byte.
  std::map<SegmentID, std::uint64_t> shifts_;   ///< From name to address, modulo 2^64.
};

}  // namespace moonquake::live
