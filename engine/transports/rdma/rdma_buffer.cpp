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

Status PinnedBuffer::pin(const Nic& nic) {
  if (const Lock lock(mutex_); staged || leaving_ || !pins_[nic.index()].mrs.empty()) return {};
  if (Status status = deregister(nic.index(), {}); !status.ok()) return status;
  Pin pin{std::min(length, nic.limits().max_mr_size), {}};
  for (std::uint64_t offset = 0; offset < length; offset += pin.chunk_bytes) {
    const std::uint64_t bytes = std::min(pin.chunk_bytes, length - offset);
    Status status = registerChunk(nic, base + offset, bytes, pin.mrs.emplace_back());
    if (status.ok()) continue;
    deregister(nic.index(), std::move(pin.mrs));
    return status;
  }
  const Lock lock(mutex_);
  pins_[nic.index()] = std::move(pin);
  return {};
}

Status PinnedBuffer::registerChunk(const Nic& nic, std::uint64_t address, std::uint64_t bytes,
                                   Mr& mr) const {
  if (gpu < 0) return nic.registerMemory(address, bytes, accessFor(perm), mr);

  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t skip = address % page;
  int fd = -1;
  Status dmabuf = nic.runtime().gpus.cuda()->exportDmabuf(
      gpu, address - skip, (skip + bytes + page - 1) / page * page, fd);
  if (dmabuf.ok()) {
    dmabuf = nic.registerDmabuf(fd, skip, address, bytes, accessFor(perm), mr);
    close(fd);  // The region keeps its own reference.
  }
  if (dmabuf.ok()) return {};
  // With nvidia-peermem loaded, the ordinary call takes a GPU's address.
  return nic.registerMemory(address, bytes, accessFor(perm), mr)
      .withContext(dmabuf.message() + "; without dmabuf");
}

Status PinnedBuffer::unpinFrom(std::size_t nic) {
  Pin old;
  {
    const Lock lock(mutex_);
    std::swap(old, pins_[nic]);
  }
  return deregister(nic, std::move(old.mrs));
}

Status PinnedBuffer::unpin() {
  leaving_ = true;
  Status first_error;
  for (std::size_t nic = 0; nic < nic_count_; ++nic) {
    const Status status = unpinFrom(nic);
    if (first_error.ok()) first_error = status;
  }
  return first_error.withContext("a NIC may still reach the buffer");
}

Status PinnedBuffer::deregister(std::size_t nic, std::vector<Mr> mrs) {
  while (auto entry = undestroyed_.extract(nic)) mrs.push_back(std::move(entry.mapped()));
  Status error;
  for (Mr& mr : mrs) {
    if (Status status = destroy(mr); !status.ok()) {
      error = std::move(status);
      undestroyed_.emplace(nic, std::move(mr));
    }
  }
  return error;
}

std::optional<Key> PinnedBuffer::localKey(std::size_t nic, const std::byte* address) const {
  const Lock lock(mutex_);
  const Pin& pin = pins_[nic];
  if (pin.mrs.empty()) return std::nullopt;
  const std::uint64_t offset = reinterpret_cast<std::uint64_t>(address) - base;
  return Key{pin.mrs[offset / pin.chunk_bytes]->lkey, pin.chunk_bytes - offset % pin.chunk_bytes};
}

AskKeys::Reply PinnedBuffer::remoteKeys() const {
  AskKeys::Reply keys{base, {}, detours, flush_gpu};
  const Lock lock(mutex_);
  for (const Pin& pin : pins_) {
    NicKeys& nic = keys.nics.emplace_back(NicKeys{pin.chunk_bytes, {}});
    for (const Mr& mr : pin.mrs) nic.rkeys.push_back(mr->rkey);
  }
  return keys;
}

std::optional<Key> remoteKey(const AskKeys::Reply& keys, std::size_t nic, std::uint64_t address) {
  if (nic >= keys.nics.size()) return std::nullopt;
  const auto& [chunk_bytes, rkeys] = keys.nics[nic];
  const std::uint64_t offset = address - keys.base;
  if (chunk_bytes == 0 || offset / chunk_bytes >= rkeys.size()) return std::nullopt;
  return Key{rkeys[offset / chunk_bytes], chunk_bytes - offset % chunk_bytes};
}

}  // namespace moonquake::rdma
