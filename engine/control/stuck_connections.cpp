#include "engine/control/stuck_connections.h"

#include <utility>

namespace moonquake {

void StuckConnections::add(StuckConnection connection) {
  connections_.push_back(std::move(connection));
  if (connections_.size() > 1) return;
  reporter_.log(LogLevel::kError,
                "a closed connection cannot be stopped; tasks, fences and unregistering that "
                "depend on it wait or fail until it can");
  if (!timer_) {
    timer_ = network_.makeTimer([this] {
      retryAll([](const StuckConnection&) { return false; });
      if (!empty()) timer_->arm(env_.now() + backoff_.next());
    });
  }
  backoff_.reset();
  timer_->arm(env_.now() + backoff_.next());
}

Status StuckConnections::stopForInitiator(const std::string& initiator) {
  return retryAll([&](const StuckConnection& each) { return each.initiator == initiator; });
}

Status StuckConnections::stopForRegion(TransportType transport, std::uint64_t region) {
  return retryAll([&](const StuckConnection& each) {
    return each.transport == transport && each.regions.contains(region);
  });
}

void StuckConnections::forget(TransportType transport) {
  connections_.remove_if([&](const StuckConnection& each) { return each.transport == transport; });
}

Status StuckConnections::retryAll(const std::function<bool(const StuckConnection&)>& is_relevant) {
  Status error;
  for (auto each = connections_.begin(); each != connections_.end();) {
    if (const Status status = each->retry(); !status.ok()) {
      if (error.ok() && is_relevant(*each)) error = status;
      ++each;
      continue;
    }
    const Closure on_stopped = std::move(each->on_stopped);
    each = connections_.erase(each);
    if (on_stopped) on_stopped();
  }
  return error.withContext("a connection may still move bytes");
}

}  // namespace moonquake
