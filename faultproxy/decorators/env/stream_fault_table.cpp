#include "faultproxy/decorators/env/stream_fault_table.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace moonquake {
namespace {

/// A throttled stream may catch up on this much time after a late timer.
constexpr Duration kThrottleSlack = std::chrono::milliseconds(2);

}  // namespace

StreamFaultTable::OpenStream::OpenStream(StreamFaultTable& table, const NetworkPath& path)
    : table_(table), path_(path) {
  const std::lock_guard lock(table_.mutex_);
  position_ = table_.open_streams_.insert(table_.open_streams_.end(), this);
}

StreamFaultTable::OpenStream::~OpenStream() {
  const std::lock_guard lock(table_.mutex_);
  table_.open_streams_.erase(position_);
}

StreamFaultTable::StreamFaultTable(Network network) : network_(std::move(network)) {}

RuleId StreamFaultTable::add(FaultRule rule) {
  const std::lock_guard lock(mutex_);
  const RuleId id = rules_.add(std::move(rule));
  any_active_ = true;
  return id;
}

void StreamFaultTable::remove(RuleId id) {
  const std::lock_guard lock(mutex_);
  if (!rules_.remove(id)) return;
  any_active_ = !rules_.empty();
  ++removals_;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
}

std::uint64_t StreamFaultTable::hits(RuleId id) const {
  const std::lock_guard lock(mutex_);
  return rules_.hits(id);
}

std::size_t StreamFaultTable::resetStreams(const FaultRule& rule) {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (OpenStream* stream : open_streams_) {
    if (matches(rule, stream->path_) && !stream->reset_.exchange(true)) ++count;
  }
  if (count == 0) return 0;
  for (const auto& [subscription, on_change] : subscribers_) on_change();
  return count;
}

NetworkPath StreamFaultTable::pathTo(const std::optional<Address>& remote, Purpose purpose) const {
  NetworkPath path{{network_.local_host}, {network_.remote_host(remote)}, trafficOf(purpose)};
  if (remote) path.to.port = remote->port;
  return path;
}

PathState StreamFaultTable::stateOf(const NetworkPath& path) const {
  if (!any_active_) return {};
  const std::lock_guard lock(mutex_);
  return rules_.stateOf(path);
}

Duration StreamFaultTable::evaluate(const NetworkPath& path, std::size_t bytes) {
  if (!any_active_) return Duration(0);
  const std::size_t segments = (bytes + network_.segment_bytes - 1) / network_.segment_bytes;
  const std::lock_guard lock(mutex_);
  return rules_.evaluate(path, std::max<std::size_t>(segments, 1)).delay;
}

void StreamFaultTable::chargeThrottles(const NetworkPath& path, std::size_t bytes, TimePoint now,
                                       ThrottleWait& wait) {
  if (!any_active_) return;
  const std::lock_guard lock(mutex_);
  wait = {std::clamp(wait.at, now - kThrottleSlack, now), removals_};
  for (PacketOutcome outcome;;) {
    const TimePoint next = rules_.throttle(path, bytes + network_.header_bytes, wait.at, outcome);
    if (std::exchange(wait.at, next) == next) return;
  }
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
