#include "faultproxy/network/stream_fault_table.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "engine/util/random.h"
#include "faultproxy/network/fault_math.h"

namespace moonquake {
namespace {

constexpr std::size_t kSegmentBytes = 1448;
/// Bounds the delay that remains after a loss fault is removed.
constexpr int kMaxRetransmissions = 8;
/// A throttled stream moves one millisecond's worth of bytes at a time. The slack lets it catch up
/// after a late timer.
constexpr std::uint64_t kQuantaPerSecond = 1000;
constexpr Duration kThrottleSlack = std::chrono::milliseconds(2);

bool selects(const NetworkFault& fault, const StreamFaultTable::StreamInfo& info,
             NetworkFault::Direction direction) {
  if (fault.direction != NetworkFault::kBoth && fault.direction != direction) return false;
  if (fault.purpose.value_or(info.purpose) != info.purpose) return false;
  if (!fault.remote) return true;
  return info.remote && info.remote->host == fault.remote->host &&
         (fault.remote->port == 0 || fault.remote->port == info.remote->port);
}

}  // namespace

struct StreamFaultTable::FaultState {
  NetworkFault fault;
  Random rng;
  std::array<TimePoint, 3> free_at{};  ///< When a throttle is free again, by direction.
};

StreamFaultTable::OpenStream::OpenStream(StreamFaultTable& table, const StreamInfo& info)
    : table_(table), info_(info) {
  const std::lock_guard lock(table_.mutex_);
  position_ = table_.open_streams_.insert(table_.open_streams_.end(), this);
}

StreamFaultTable::OpenStream::~OpenStream() {
  const std::lock_guard lock(table_.mutex_);
  table_.open_streams_.erase(position_);
}

StreamFaultTable::StreamFaultTable(std::uint64_t seed) : seed_(seed) {}

StreamFaultTable::~StreamFaultTable() = default;

FaultEnv::FaultId StreamFaultTable::add(const NetworkFault& fault) {
  validateFault(fault);
  if (fault.effect == NetworkFault::kLoss && fault.delay == Duration(0)) {
    throw std::invalid_argument("a loss on streams needs a delay: the time of a retransmission");
  }
  const std::lock_guard lock(mutex_);
  const FaultEnv::FaultId id = hits_.size();
  hits_.push_back(0);
  active_.emplace(id, std::make_unique<FaultState>(FaultState{fault, Random(seed_ ^ id << 32)}));
  any_active_ = true;
  return id;
}

void StreamFaultTable::remove(FaultEnv::FaultId id) {
  const std::lock_guard lock(mutex_);
  if (active_.erase(id) == 0) return;
  any_active_ = !active_.empty();
  ++removals_;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
}

std::uint64_t StreamFaultTable::hits(FaultEnv::FaultId id) const {
  const std::lock_guard lock(mutex_);
  return id < hits_.size() ? hits_[id] : 0;
}

std::size_t StreamFaultTable::resetStreams(const NetworkFault& selection) {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (OpenStream* stream : open_streams_) {
    if (!selects(selection, stream->info_, NetworkFault::kBoth)) continue;
    if (!stream->reset_.exchange(true)) ++count;
  }
  if (count == 0) return 0;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
  return count;
}

StreamFaultTable::CombinedEffect StreamFaultTable::effectOn(
    const StreamInfo& info, NetworkFault::Direction direction) const {
  CombinedEffect effect;
  if (!any_active_) return effect;
  const std::lock_guard lock(mutex_);
  effect.removals = removals_;
  for (const auto& [id, state] : active_) {
    const NetworkFault& fault = state->fault;
    if (!selects(fault, info, direction)) continue;
    effect.faulty = true;
    effect.partitioned |= fault.effect == NetworkFault::kPartition;
    effect.stalled |= effect.partitioned || fault.effect == NetworkFault::kHold;
    if (fault.effect != NetworkFault::kThrottle) continue;
    const std::size_t quantum = std::max(kSegmentBytes, fault.bytes_per_second / kQuantaPerSecond);
    effect.quantum = std::min(effect.quantum, quantum);
  }
  return effect;
}

Duration StreamFaultTable::recordHit(const StreamInfo& info, NetworkFault::Direction direction,
                                     std::size_t bytes) {
  Duration delay{0};
  if (!any_active_) return delay;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, state] : active_) {
    const NetworkFault& fault = state->fault;
    if (!selects(fault, info, direction)) continue;
    if (fault.effect == NetworkFault::kLoss) {
      delay += retransmissionDelay(*state, hits_[id], bytes);
      continue;
    }
    ++hits_[id];
    if (fault.effect == NetworkFault::kDelay)
      delay += fault.delay + state->rng.between(Duration(0), fault.jitter);
  }
  return delay;
}

// Segments are retransmitted in parallel, so the bytes wait for the segment that is lost most
// often.
Duration StreamFaultTable::retransmissionDelay(FaultState& state, std::uint64_t& hits,
                                               std::size_t bytes) {
  const NetworkFault& fault = state.fault;
  int max_losses = 0;
  for (std::size_t at = 0; at == 0 || at < bytes; at += kSegmentBytes) {
    int losses = 0;
    for (; losses < kMaxRetransmissions && hits < fault.limit; ++losses, ++hits) {
      if (!state.rng.chance(fault.chance)) break;
    }
    max_losses = std::max(max_losses, losses);
  }
  return max_losses * fault.delay;
}

StreamFaultTable::ThrottleWait StreamFaultTable::chargeThrottles(const StreamInfo& info,
                                                                 NetworkFault::Direction direction,
                                                                 std::size_t bytes, TimePoint now) {
  TimePoint next = now;
  if (!any_active_) return {};
  const std::lock_guard lock(mutex_);
  for (const auto& [id, state] : active_) {
    const NetworkFault& fault = state->fault;
    if (fault.effect != NetworkFault::kThrottle || !selects(fault, info, direction)) continue;
    TimePoint& free_at = state->free_at[direction];
    free_at = std::max(free_at, now - kThrottleSlack) + transmitTime(bytes, fault.bytes_per_second);
    next = std::max(next, free_at);
  }
  return {next, removals_};
}

std::uint64_t StreamFaultTable::subscribe(Closure on_change) {
  const std::lock_guard lock(mutex_);
  subscribers_.emplace(++last_subscription_, std::move(on_change));
  return last_subscription_;
}

void StreamFaultTable::unsubscribe(std::uint64_t subscription) {
  const std::lock_guard lock(mutex_);
  subscribers_.erase(subscription);
}

}  // namespace moonquake
