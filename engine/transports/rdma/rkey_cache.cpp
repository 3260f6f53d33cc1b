#include "engine/transports/rdma/rkey_cache.h"

#include <algorithm>

namespace moonquake::rdma {
namespace {

constexpr Duration kRefreshInterval = std::chrono::milliseconds(250);

}  // namespace

const RkeyRequest::Reply* RkeyCache::find(std::uint64_t region) {
  const auto [position, is_new] = entries_.try_emplace(region);
  Entry& entry = position->second;
  if (is_new || (entry.refresh_at && runtime_.env.now() >= *entry.refresh_at)) {
    entry.refresh_at.reset();
    request(region);
  }
  return entry.keys ? &*entry.keys : nullptr;
}

void RkeyCache::request(std::uint64_t region) {
  peer_.session().call(RkeyRequest{region}, lifetime_,
                       [this, region](const Status& status, RkeyRequest::Reply keys) {
                         entries_.erase(region);
                         if (status.ok()) {
                           Entry& entry = entries_[region];
                           if (std::ranges::any_of(keys.nics, [](const NicRkeys& nic) {
                                 return nic.rkeys.empty();
                               })) {
                             entry.refresh_at = runtime_.env.now() + kRefreshInterval;
                           }
                           entry.keys = std::move(keys);
                         }
                         on_reply_(region, status.ok());
                       });
}

void RkeyCache::invalidateAll() {
  std::erase_if(entries_, [](const auto& entry) { return entry.second.keys.has_value(); });
}

}  // namespace moonquake::rdma
