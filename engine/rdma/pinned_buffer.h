#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/net/job.h"
#include "engine/rdma/nic.h"

namespace moonquake::rdma {

using NicList = std::span<const std::unique_ptr<Nic>>;

/// The key for an address, and how many bytes from there it covers at most.
struct Key {
  std::uint32_t key = 0;
  std::uint64_t reach = 0;
};

/// A buffer, registered with every NIC, in chunks that each of them can take.
class PinnedBuffer final : public ServedBuffer {
 public:
  using ServedBuffer::ServedBuffer;

  Status pin(NicList nics);

  /// `nic` is a place in the list that was given to `pin`.
  Key localKey(std::size_t nic, const std::byte* address) const;
  AskKeys::Reply remoteKeys() const;

 private:
  std::uint64_t chunk_bytes_ = 0;
  std::size_t nic_count_ = 0;
  std::vector<Mr> mrs_;  ///< For each chunk, for each NIC.
};

/// None if the peer's keys do not cover that address and NIC.
std::optional<Key> remoteKey(const AskKeys::Reply& keys, std::size_t nic, std::uint64_t address);

}  // namespace moonquake::rdma
