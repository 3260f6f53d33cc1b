#include "engine/transports/rdma/rkey_cache.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr Duration kRefreshInterval = std::chrono::milliseconds(250);

}  // namespace

const RkeyRequest::Reply* RkeyCache::find(std::uint64_t region) {
  const auto [position, is_new] = entries_.try_emplace(region);
  Entry& entry = position->second;
  if (is_new || (entry.refresh_at && env_.now() >= *entry.refresh_at)) {
    entry.refresh_at.reset();
    request_(region);
  }
  return entry.keys ? &*entry.keys : nullptr;
}

void RkeyCache::store(std::uint64_t region, RkeyRequest::Reply keys) {
  Entry& entry = entries_[region] = {};
  if (std::ranges::any_of(keys.nics, [](const NicRkeys& nic) { return nic.rkeys.empty(); })) {
    entry.refresh_at = env_.now() + kRefreshInterval;
  }
  entry.keys = std::move(keys);
}

void RkeyCache::refreshSoon(std::uint64_t region) {
  const auto entry = entries_.find(region);
  if (entry != entries_.end() && entry->second.keys) entry->second.refresh_at = env_.now();
}

void RkeyCache::invalidateAll() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second.keys.has_value(); });
}

}  // namespace moonquake::rdma
