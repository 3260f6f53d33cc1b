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

/// The preamble and inter-frame gap, the Ethernet, IPv4, UDP and base transport headers, and the
/// ICRC and FCS.
constexpr std::size_t kFramingBytes = 20 + 14 + 20 + 8 + 12 + 8;

/// Free lists of payload buffers, one for each power-of-two size. The whole process shares one
/// pool, because one host allocates a payload and another frees it.
class PayloadPool {
 public:
  /// The pool is never destroyed, since a packet may be in flight on another thread at exit.
  static PayloadPool& instance() {
    static auto* pool = new PayloadPool;
    return *pool;
  }

  std::byte* allocate(std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    auto& free_list = free_lists_[std::countr_zero(capacity)];
    if (free_list.empty()) return new std::byte[capacity];
    std::byte* block = free_list.back();
    free_list.pop_back();
    free_bytes_ -= capacity;
    return block;
  }

  void release(std::byte* block, std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    if (free_bytes_ + capacity > kMaxFreeBytes) {
      delete[] block;
      return;
    }
    free_lists_[std::countr_zero(capacity)].push_back(block);
    free_bytes_ += capacity;
  }

 private:
  // The fork handlers keep a child, which may create its own device, from inheriting a held lock.
  PayloadPool() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  static constexpr std::size_t kMaxFreeBytes = 8 << 20;

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 64> free_lists_;
  std::size_t free_bytes_ = 0;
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
  data_ = PayloadPool::instance().allocate(capacity_);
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
  if (data_ != nullptr) PayloadPool::instance().release(data_, capacity_);
}

void SoftPayload::truncate(std::size_t size) { size_ = std::min(size_, size); }

std::size_t SoftPacket::wireBytes() const { return payload.size() + count * kFramingBytes; }

SoftPacket SoftPacket::split(std::uint32_t keep) {
  assert(keep > 0 && keep < count);
  const std::uint32_t kept_bytes = keep * mtu;
  SoftPayload whole = std::move(payload);
  payload = {};

  SoftPacket rest = *this;
  rest.psn = soft::toWirePsn(psn + keep);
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
