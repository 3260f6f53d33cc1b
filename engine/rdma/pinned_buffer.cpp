#include "engine/rdma/pinned_buffer.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

int accessFor(Permission perm) {
  int access = IBV_ACCESS_LOCAL_WRITE;
  if (perm != kLocalReadWrite) access |= IBV_ACCESS_REMOTE_READ;
  if (perm == kGlobalReadWrite) access |= IBV_ACCESS_REMOTE_WRITE;
  return access;
}

}  // namespace

Status PinnedBuffer::pin(NicList nics) {
  nic_count_ = nics.size();
  chunk_bytes_ = length;
  for (const auto& nic : nics) chunk_bytes_ = std::min(chunk_bytes_, nic->limits().max_mr_size);

  for (std::uint64_t offset = 0; offset < length; offset += chunk_bytes_) {
    const std::uint64_t bytes = std::min(chunk_bytes_, length - offset);
    for (const auto& nic : nics) {
      Status status =
          nic->registerMemory(base + offset, bytes, accessFor(perm), mrs_.emplace_back());
      if (!status.ok()) return status;
    }
  }
  return {};
}

Key PinnedBuffer::localKey(std::size_t nic, const std::byte* address) const {
  const std::uint64_t offset = reinterpret_cast<std::uint64_t>(address) - base;
  const Mr& mr = mrs_[offset / chunk_bytes_ * nic_count_ + nic];
  return {mr->lkey, chunk_bytes_ - offset % chunk_bytes_};
}

AskKeys::Reply PinnedBuffer::remoteKeys() const {
  AskKeys::Reply keys{base, chunk_bytes_, static_cast<std::uint32_t>(nic_count_), {}};
  keys.rkeys.reserve(mrs_.size());
  for (const Mr& mr : mrs_) keys.rkeys.push_back(mr->rkey);
  return keys;
}

std::optional<Key> remoteKey(const AskKeys::Reply& keys, std::size_t nic, std::uint64_t address) {
  if (keys.chunk_bytes == 0 || nic >= keys.nic_count) return std::nullopt;
  const std::uint64_t offset = address - keys.base;
  const std::uint64_t chunk = offset / keys.chunk_bytes;
  if (chunk >= keys.rkeys.size() / keys.nic_count) return std::nullopt;
  return Key{keys.rkeys[chunk * keys.nic_count + nic],
             keys.chunk_bytes - offset % keys.chunk_bytes};
}

}  // namespace moonquake::rdma
