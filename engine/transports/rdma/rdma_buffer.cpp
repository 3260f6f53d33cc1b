#include "engine/transports/rdma/rdma_buffer.h"

#include <unistd.h>

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"

namespace moonquake::rdma {
namespace {

int accessFor(Permission perm) {
  int access = IBV_ACCESS_LOCAL_WRITE;
  if (perm != kLocalReadWrite) access |= IBV_ACCESS_REMOTE_READ;
  if (perm == kGlobalReadWrite) access |= IBV_ACCESS_REMOTE_WRITE;
  return access;
}

}  // namespace

Status RdmaBuffer::pin(const Nic& nic) {
  if (const MutexLock lock(mutex_); staged || unregistering_ || !nic_mrs_[nic.index()].mrs.empty())
    return {};
  if (Status status = deregister(nic.index(), {}); !status.ok()) return status;
  NicMrs on_nic{std::min(length, nic.deviceAttr().max_mr_size), {}};
  for (std::uint64_t offset = 0; offset < length; offset += on_nic.mr_bytes) {
    const std::uint64_t bytes = std::min(on_nic.mr_bytes, length - offset);
    Status status = registerMr(nic, base + offset, bytes, on_nic.mrs.emplace_back());
    if (status.ok()) continue;
    deregister(nic.index(), std::move(on_nic.mrs));
    return status;
  }
  const MutexLock lock(mutex_);
  nic_mrs_[nic.index()] = std::move(on_nic);
  return {};
}

Status RdmaBuffer::registerMr(const Nic& nic, std::uint64_t address, std::uint64_t bytes,
                              MrHandle& mr) const {
  if (gpu < 0) return nic.registerMemory(address, bytes, accessFor(perm), mr);

  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t page_offset = address % page;
  int fd = -1;
  Status dmabuf = nic.runtime().gpus.cuda()->exportDmabuf(
      gpu, address - page_offset, (page_offset + bytes + page - 1) / page * page, fd);
  if (dmabuf.ok()) {
    dmabuf = nic.registerDmabuf(fd, page_offset, address, bytes, accessFor(perm), mr);
    close(fd);  // The MR keeps its own reference to the dmabuf.
  }
  if (dmabuf.ok()) return {};
  // With nvidia-peermem loaded, the ordinary ibv_reg_mr accepts a GPU address.
  return nic.registerMemory(address, bytes, accessFor(perm), mr)
      .withContext(dmabuf.message() + "; without dmabuf");
}

Status RdmaBuffer::unpinFrom(std::size_t nic) {
  NicMrs old;
  {
    const MutexLock lock(mutex_);
    std::swap(old, nic_mrs_[nic]);
  }
  return deregister(nic, std::move(old.mrs));
}

Status RdmaBuffer::unpin() {
  unregistering_ = true;
  Status first_error;
  for (std::size_t nic = 0; nic < nic_count_; ++nic) {
    const Status status = unpinFrom(nic);
    if (first_error.ok()) first_error = status;
  }
  return first_error.withContext("a NIC may still reach the buffer");
}

Status RdmaBuffer::deregister(std::size_t nic, std::vector<MrHandle> mrs) {
  while (auto entry = undestroyed_.extract(nic)) mrs.push_back(std::move(entry.mapped()));
  Status error;
  for (MrHandle& mr : mrs) {
    if (Status status = destroy(mr); !status.ok()) {
      error = std::move(status);
      undestroyed_.emplace(nic, std::move(mr));
    }
  }
  return error;
}

std::optional<MrKey> RdmaBuffer::localKey(std::size_t nic, const std::byte* address) const {
  const MutexLock lock(mutex_);
  const NicMrs& on_nic = nic_mrs_[nic];
  if (on_nic.mrs.empty()) return std::nullopt;
  const std::uint64_t offset = reinterpret_cast<std::uint64_t>(address) - base;
  return MrKey{on_nic.mrs[offset / on_nic.mr_bytes]->lkey,
               on_nic.mr_bytes - offset % on_nic.mr_bytes};
}

RkeyRequest::Reply RdmaBuffer::remoteKeys() const {
  RkeyRequest::Reply keys{base, {}, detours, flush_gpu};
  const MutexLock lock(mutex_);
  for (const NicMrs& on_nic : nic_mrs_) {
    NicRkeys& nic = keys.nics.emplace_back(NicRkeys{on_nic.mr_bytes, {}});
    for (const MrHandle& mr : on_nic.mrs) nic.rkeys.push_back(mr->rkey);
  }
  return keys;
}

std::optional<MrKey> remoteKey(const RkeyRequest::Reply& keys, std::size_t nic,
                               std::uint64_t address) {
  if (nic >= keys.nics.size()) return std::nullopt;
  const auto& [mr_bytes, rkeys] = keys.nics[nic];
  const std::uint64_t offset = address - keys.base;
  if (mr_bytes == 0 || offset / mr_bytes >= rkeys.size()) return std::nullopt;
  return MrKey{rkeys[offset / mr_bytes], mr_bytes - offset % mr_bytes};
}

}  // namespace moonquake::rdma
