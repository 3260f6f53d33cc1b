#include "engine/transports/rdma/rdma_buffer.h"

namespace moonquake::rdma {

std::optional<MrKey> RdmaBuffer::localKey(std::size_t nic, const std::byte* address) const {
  return mrs_->localKey(nics_[nic]->device(), reinterpret_cast<std::uint64_t>(address));
}

RkeyRequest::Reply RdmaBuffer::remoteKeys() const {
  RkeyRequest::Reply keys{base, {}, detours, flush_gpu};
  for (const auto& nic : nics_) keys.nics.push_back(mrs_->remoteKeys(nic->device()));
  return keys;
}

std::optional<MrKey> remoteKey(const RkeyRequest::Reply& keys, std::size_t nic,
                               std::uint64_t address) {
  if (nic >= keys.nics.size()) return std::nullopt;
  const auto& [mr_bytes, rkeys] = keys.nics[nic];
  const std::uint64_t offset = address - keys.base;
  if (mr_bytes == 0 || offset / mr_bytes >= rkeys.size()) return std::nullopt;
  return MrKey{rkeys[offset / mr_bytes], mr_bytes - offset % mr_bytes, rkeys.size() == 1};
}

}  // namespace moonquake::rdma
