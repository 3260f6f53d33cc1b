#include "engine/core/segment_handle.h"

#include <fmt/core.h>

#include <utility>

namespace moonquake {
namespace {

constexpr Duration kRefreshSpacing = std::chrono::milliseconds(500);
constexpr auto kLengthOfPinned = [](const RegionInfo& region) { return region.length; };

}  // namespace

Handle::Handle(std::shared_ptr<PeerRef> peer, const Description& description, bool snapshot)
    : peer_(std::move(peer)), identity_(description.identity), uptime_(description.uptime) {
  learn(description);
  complete_ = snapshot;
}

Status Handle::find(const Range& range, RegionMatch& match) const {
  const Lock lock(mutex_);
  match = {};
  const auto* entry = hints_.find(pinned_, range, kLengthOfPinned);
  if (entry == nullptr) return {};
  const Range pinned{entry->second.base, entry->second.length};
  if (!pinned.contains(range)) {
    return Status::InvalidArgument(fmt::format(
        "{} run past the {} of the peer's buffer, {} (if that has changed, open the segment again)",
        range.describe(), range.base < pinned.base ? "start" : "end", pinned.describe()));
  }
  const RegionInfo& region = entry->second;
  match = {region.id, pinned, region.perm, region.transports, region.gaining, region.staged};
  match.since = Duration(region.since_ns);
  match.vacated = Duration(region.vacated_ns);
  return {};
}

void Handle::learn(const Description& description) {
  const Lock lock(mutex_);
  if (description.uptime != Duration::max()) {
    const PeerClock latest(description.uptime, description.asked, description.answered);
    clock_.narrow(std::exchange(clock_, latest));
  }
  for (const RegionInfo& region : description.regions) {
    const Range range{region.base, region.length};
    if (range.length == 0 || range.overflows()) continue;
    const auto known = firstOverlap(pinned_, range, kLengthOfPinned);
    if (known == pinned_.end()) {
      if (!complete_) pinned_.emplace(region.base, region);
    } else if (known->second.id == region.id && known->first == region.base) {
      known->second = region;
    }
  }
}

PeerClock Handle::clock() const {
  const Lock lock(mutex_);
  return clock_;
}

void Handle::narrowClock(const PeerClock& earlier) {
  const Lock lock(mutex_);
  clock_.narrow(earlier);
}

bool Handle::takeRefreshTurn(TimePoint now) {
  const Lock lock(mutex_);
  if (now < next_refresh_) return false;
  next_refresh_ = now + kRefreshSpacing;
  return true;
}

std::vector<RegionInfo> Handle::regions() const {
  const Lock lock(mutex_);
  std::vector<RegionInfo> regions;
  regions.reserve(pinned_.size());
  for (const auto& [base, region] : pinned_) regions.push_back(region);
  return regions;
}

}  // namespace moonquake
