#include "engine/transports/rdma/buffer_mrs.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"

namespace moonquake::rdma {
namespace {

// Pinning fewer bytes than this takes about as long as starting a thread.
constexpr std::uint64_t kMinParallelBytes = 1 << 20;
// A buffer this large keeps its dmabuf, so that a reopened device needs no second window of BAR1. A
// GPU holds few of them, and a second window for a smaller one costs little.
constexpr std::uint64_t kMinKeptDmabufBytes = 64 << 20;

int accessFor(Permission perm, const RdmaSettings& settings) {
  int access = IBV_ACCESS_LOCAL_WRITE;
  if (perm != kLocalReadWrite) access |= IBV_ACCESS_REMOTE_READ;
  if (perm == kGlobalReadWrite) access |= IBV_ACCESS_REMOTE_WRITE;
  // This flag is optional: ibv_reg_mr drops it for a kernel that does not know it, and every kernel
  // that registers dmabufs knows it.
  if (settings.relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;
  return access;
}

}  // namespace

BufferMrs::BufferMrs(const BufferDesc& desc, DeviceList devices, std::vector<std::uint8_t> detours)
    : base_(desc.addr),
      length_(desc.length),
      devices_(devices),
      runtime_(devices.front()->runtime()),
      access_(accessFor(desc.perm, runtime_.settings.rdma)),
      detours_(std::move(detours)),
      pinning_(devices.size()),
      device_mrs_(devices.size()) {
  if (const int gpu = gpuOf(desc.location); gpu >= 0)
    dmabuf_.emplace(*runtime_.gpus.cuda(), gpu, base_, length_);
}

bool BufferMrs::isPinnedTo(const Device& device) const {
  const MutexLock lock(mutex_);
  return !device_mrs_[device.index()].mrs.empty();
}

bool BufferMrs::wants(const Device& device) const {
  return !unregistering_ && device.isOpen() && !isPinnedTo(device);
}

void BufferMrs::forEachIndex(std::size_t count,
                             const std::function<void(std::size_t)>& work) const {
  if (length_ >= kMinParallelBytes && count > 1) return runtime_.env.runInParallel(count, work);
  for (std::size_t i = 0; i < count; ++i) work(i);
}

BufferMrs::PinResult BufferMrs::pin() {
  std::vector<const Device*> devices;
  for (const auto& device : devices_) devices.push_back(device.get());
  return pinInOrder(std::move(devices));
}

Status BufferMrs::pinTo(const Device& device) { return pinInOrder({&device}).error; }

BufferMrs::PinResult BufferMrs::pinInOrder(std::vector<const Device*> devices) {
  std::erase_if(devices, [this](const Device* device) { return !wants(*device); });
  const auto detour = [this](const Device* device) {
    return detours_.empty() ? 0 : detours_[device->index()];
  };
  // The subnets are read once, because they may change during the sort.
  std::vector<std::uint64_t> subnets;
  for (const auto& device : devices_) subnets.push_back(device->subnet());
  std::ranges::sort(devices, {}, [&](const Device* device) {
    return std::tuple(detour(device), subnets[device->index()], device->index());
  });
  Export exported;
  if (dmabuf_ && !devices.empty()) {
    // CUDA must not be asked about memory that may have been freed, so `unpin` waits for this.
    const MutexLock lock(pinning_[devices.front()->index()].mutex);
    if (unregistering_) return {};
    exported.status = dmabuf_->open(exported.descriptor);
  }

  // The first device also faults the pages in, for which several threads would only contend. And if
  // there is room for one registration, every node then gives it to the same rail.
  const std::size_t nearest = std::ranges::count(devices, 0, detour);
  std::vector<Status> statuses(devices.size());
  std::size_t done = 0;
  for (const std::size_t end :
       {std::min<std::size_t>(1, devices.size()), nearest, devices.size()}) {
    if (end <= done) continue;
    forEachIndex(end - done, [&](std::size_t i) {
      statuses[done + i] = registerWith(*devices[done + i], exported);
    });
    done = end;
  }
  keepOrCloseDmabuf();

  const auto refusal = std::ranges::find_if_not(statuses, &Status::ok);
  return {std::ranges::any_of(devices_, [this](const auto& device) { return isPinnedTo(*device); }),
          refusal == statuses.end() ? Status() : *refusal};
}

void BufferMrs::keepOrCloseDmabuf() {
  if (!dmabuf_) return;
  const auto pinned = static_cast<std::size_t>(
      std::ranges::count_if(devices_, [this](const auto& device) { return isPinnedTo(*device); }));
  const bool may_share_later =
      devices_.size() > 1 && (pinned < devices_.size() || length_ >= kMinKeptDmabufBytes);
  if (pinned > 0 && may_share_later) dmabuf_->keep();
  // The flag is read after `keep`, in case `unpin` has just closed the descriptor.
  if (pinned == 0 || !may_share_later || unregistering_) dmabuf_->close();
}

Status BufferMrs::registerWith(const Device& device, const Export& exported) {
  Pinning& pinning = pinning_[device.index()];
  const MutexLock pinning_lock(pinning.mutex);
  if (!wants(device)) return {};
  Status status = deregister(pinning, {});
  DeviceMrs added{std::min(length_, device.attr().max_mr_size), {}};
  for (std::uint64_t offset = 0; offset < length_ && status.ok(); offset += added.mr_bytes) {
    const std::uint64_t bytes = std::min(added.mr_bytes, length_ - offset);
    status = registerMr(device, exported, base_ + offset, bytes, added.mrs.emplace_back());
    if (!status.ok()) deregister(pinning, std::exchange(added.mrs, {}));
  }
  const MutexLock lock(mutex_);
  if (status.ok()) device_mrs_[device.index()] = std::move(added);
  return status.withContext(device.name());
}

Status BufferMrs::registerMr(const Device& device, const Export& exported, std::uint64_t address,
                             std::uint64_t bytes, MrHandle& mr) const {
  if (!dmabuf_) return device.registerMemory(address, bytes, access_, mr);
  Status dmabuf = exported.status;
  if (dmabuf.ok()) {
    dmabuf = device.registerDmabuf(exported.descriptor->fd(), dmabuf_->offsetOf(address), address,
                                   bytes, access_, mr);
  }
  if (dmabuf.ok()) return {};
  // With nvidia-peermem loaded, the ordinary ibv_reg_mr accepts a GPU address.
  return device.registerMemory(address, bytes, access_, mr)
      .withContext(dmabuf.message() + "; without dmabuf");
}

Status BufferMrs::unpinFrom(const Device& device) {
  Pinning& pinning = pinning_[device.index()];
  const MutexLock pinning_lock(pinning.mutex);
  DeviceMrs old;
  {
    const MutexLock lock(mutex_);
    std::swap(old, device_mrs_[device.index()]);
  }
  return deregister(pinning, std::move(old.mrs));
}

Status BufferMrs::unpin() {
  unregistering_ = true;
  std::vector<Status> statuses(devices_.size());
  forEachIndex(devices_.size(), [&](std::size_t i) { statuses[i] = unpinFrom(*devices_[i]); });
  if (dmabuf_) dmabuf_->close();
  const auto failure = std::ranges::find_if_not(statuses, &Status::ok);
  return failure == statuses.end() ? Status()
                                   : failure->withContext("a NIC may still reach the buffer");
}

bool BufferMrs::tryAbandon() {
  const bool abandoned = unpin().ok();
  unregistering_ = abandoned;
  return abandoned;
}

Status BufferMrs::deregister(Pinning& pinning, std::vector<MrHandle> mrs) {
  std::ranges::move(pinning.undestroyed, std::back_inserter(mrs));
  pinning.undestroyed.clear();
  Status error;
  for (MrHandle& mr : mrs) {
    if (Status status = destroy(mr); !status.ok()) {
      error = std::move(status);
      pinning.undestroyed.push_back(std::move(mr));
    }
  }
  return error;
}

std::optional<MrKey> BufferMrs::localKey(const Device& device, std::uint64_t address) const {
  const MutexLock lock(mutex_);
  const auto& [mr_bytes, mrs] = device_mrs_[device.index()];
  if (mrs.empty()) return std::nullopt;
  const std::uint64_t offset = address - base_;
  return MrKey{mrs[offset / mr_bytes]->lkey, mr_bytes - offset % mr_bytes, mrs.size() == 1};
}

NicRkeys BufferMrs::remoteKeys(const Device& device) const {
  const MutexLock lock(mutex_);
  const auto& [mr_bytes, mrs] = device_mrs_[device.index()];
  NicRkeys keys{mr_bytes, {}};
  for (const MrHandle& mr : mrs) keys.rkeys.push_back(mr->rkey);
  return keys;
}

}  // namespace moonquake::rdma
