#include <moonquake/internal/soft_wire.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <mutex>
#include <utility>
#include <vector>

#include "faultproxy/soft_rdma/device/rc_protocol.h"

namespace moonquake {
namespace {

/// Preamble and gap, Ethernet, IPv4, UDP, the base transport header and the two checksums.
constexpr std::size_t kFramingBytes = 20 + 14 + 20 + 8 + 12 + 8;

/// Spare blocks, by their size, which is a power of two. The pool is the whole process's because
/// payloads are made by one host and destroyed by another.
class BlockPool {
 public:
  /// Never destroyed, since a packet may be in flight on another thread at exit.
  static BlockPool& instance() {
    static auto* pool = new BlockPool;
    return *pool;
  }

  std::byte* take(std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    auto& spares = spares_[std::countr_zero(capacity)];
    if (spares.empty()) return new std::byte[capacity];
    std::byte* block = spares.back();
    spares.pop_back();
    spare_bytes_ -= capacity;
    return block;
  }

  void give(std::byte* block, std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    if (spare_bytes_ + capacity > kMaxSpareBytes) {
      delete[] block;
      return;
    }
    spares_[std::countr_zero(capacity)].push_back(block);
    spare_bytes_ += capacity;
  }

 private:
  // So that a forked child, which may make a device of its own, does not find the lock held.
  BlockPool() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  static constexpr std::size_t kMaxSpareBytes = 8 << 20;

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 64> spares_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace

SoftGid softGid(std::uint16_t host, std::uint8_t nic) {
  const auto high = static_cast<std::uint8_t>(host >> 8);
  const auto low = static_cast<std::uint8_t>(host);
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, high, low, nic};
}

SoftPayload::SoftPayload(std::size_t size) : size_(size) {
  if (size == 0) return;
  capacity_ = std::bit_ceil(std::max<std::size_t>(size, 256));
  data_ = BlockPool::instance().take(capacity_);
}

SoftPayload::SoftPayload(const SoftPayload& other) : SoftPayload(other.size_) {
  std::copy_n(other.data_, size_, data_);
}

SoftPayload::SoftPayload(SoftPayload&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)),
      size_(std::exchange(other.size_, 0)),
      capacity_(std::exchange(other.capacity_, 0)) {}

SoftPayload& SoftPayload::operator=(SoftPayload other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  return *this;
}

SoftPayload::~SoftPayload() {
  if (data_ != nullptr) BlockPool::instance().give(data_, capacity_);
}

void SoftPayload::truncate(std::size_t size) { size_ = std::min(size_, size); }

std::size_t SoftPacket::wireBytes() const { return payload.size() + count * kFramingBytes; }

SoftPacket SoftPacket::split(std::uint32_t keep) {
  assert(keep > 0 && keep < count);
  const std::uint32_t kept_bytes = keep * mtu;
  SoftPayload whole = std::move(payload);
  payload = {};

  SoftPacket rest = *this;
  rest.psn = soft::onWire(psn + keep);
  rest.count = count - keep;
  rest.offset = offset + kept_bytes;
  rest.payload = SoftPayload(whole.size() - kept_bytes);
  std::copy_n(whole.bytes().data() + kept_bytes, rest.payload.size(), rest.payload.bytes().data());

  count = keep;
  payload = std::move(whole);
  payload.truncate(kept_bytes);
  return rest;
}

}  // namespace moonquake
