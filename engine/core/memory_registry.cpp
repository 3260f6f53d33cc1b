#include "engine/core/memory_registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace moonquake {
namespace {

constexpr std::size_t kMaxLocationLength = 64;

constexpr auto kLengthOf = [](const auto& region) { return region.range.length; };

Status check(const Range& range, const MemoryOptions& options) {
  if (range.base == 0) return Status::InvalidArgument("the address is null");
  if (range.length == 0) return Status::InvalidArgument("the buffer is empty: its length is zero");
  if (range.overflows()) return Status::InvalidArgument("the range overflows the address space");
  if (options.perm < kLocalReadWrite || options.perm > kGlobalReadWrite) {
    return Status::InvalidArgument("the permission is none of those defined");
  }
  if (options.location.size() > kMaxLocationLength) {
    return Status::InvalidArgument("the location is longer than 64 characters");
  }
  return {};
}

}  // namespace

BufferDesc Registry::descOf(const Region& region) {
  BufferDesc desc{region.range.base, region.range.length, region.options.location, {},
                  region.id,         region.options.perm};
  for (const TransportType type : kTransportTypes) {
    if ((region.transports & maskOf(type)) != 0) desc.transports.push_back(type);
  }
  return desc;
}

Status Registry::add(const Range& range, const MemoryOptions& options) {
  const auto context = [&range] { return "cannot register " + range.describe(); };
  Region region{.range = range, .options = options, .holding = std::make_shared<Holding>()};
  Status status = check(range, options);
  if (status.ok()) status = reserve(region);
  if (!status.ok()) return status.withContext(context());

  backings_.claim(region.id, range.base, range.length, options.perm);
  const Lock offering(offer_mutex_);
  status = offer(region);
  if (!status.ok() && region.transports == 0) {
    Holding& holding = *region.holding;
    const Lock lock(holding.mutex);
    for (const auto& holder : holding.holders) {
      holder->withdrawMemoryBuffer(descOf(region), [](const Status&) {});
    }
    backings_.release(region.id);
    erase(range);
    return status.withContext(context());
  }
  {
    const Lock lock(mutex_);
    regions_.at(range.base).live = true;
  }
  if (!status.ok()) {
    reporter_.log(LogLevel::kWarning,
                  "a buffer is not on every transport yet: " + status.message());
    on_unclaimed_();
  }
  return {};
}

Status Registry::reserve(Region& region) {
  const Lock lock(mutex_);
  if (const auto other = firstOverlap(regions_, region.range, kLengthOf); other != regions_.end()) {
    return Status::InvalidArgument("it overlaps the registered " + other->second.range.describe());
  }
  if (regions_.size() == kMaxRegions) {
    return Status::TooManyRequests(fmt::format("{} buffers is the limit", kMaxRegions));
  }
  region.id = ++ids_issued_;
  region.since = reporter_.uptime();
  region.vacated = withdrawals_.lastOf(region.range);
  regions_.emplace(region.range.base, region);
  counted_.set(regions_.size());
  counted_bytes_.set(counted_bytes_.get() + region.range.length);
  return {};
}

Status Registry::offer(Region& region) {
  Holding& holding = *region.holding;
  const Lock held(holding.mutex);
  if (holding.retired) return {};
  Holders& holders = holding.holders;
  Status first_error;
  for (const TransportType type : kTransportTypes) {
    const std::shared_ptr<Transport> transport = transports_.get(type);
    if (!transport || std::ranges::find(holders, transport) != holders.end()) continue;

    region.transports &= ~maskOf(type);  // Its predecessor's claim.
    region.staged &= ~maskOf(type);
    region.source_only &= ~maskOf(type);
    std::vector descs = {descOf(region)};
    if (Status status = transport->addMemoryBuffer(descs, region.options); !status.ok()) {
      if (first_error.ok()) first_error = status.withContext(toString(type));
      continue;
    }
    holders.push_back(transport);
    if (descs.front().staged) region.staged |= maskOf(type);
    for (const TransportType claimed : descs.front().transports)
      region.transports |= maskOf(claimed);
    for (const TransportType claimed : descs.front().source_only)
      region.source_only |= maskOf(claimed);
  }

  const Lock lock(mutex_);
  Region& stored = regions_.at(region.range.base);
  stored.transports = region.transports;
  stored.staged = region.staged;
  stored.source_only = region.source_only;
  stored.refused = !first_error.ok();
  return first_error;
}

bool Registry::offerAll() {
  const Lock offering(offer_mutex_);
  std::vector<Region> live;
  {
    const Lock lock(mutex_);
    for (const auto& [base, region] : regions_) {
      if (region.live) live.push_back(region);
    }
  }
  bool all_taken = true;
  for (Region& region : live) all_taken = offer(region).ok() && all_taken;
  return all_taken;
}

void Registry::remove(const Range& range, std::function<void(Status)> done) {
  Region region;
  Holders holders;
  if (Status status = retire(range, region, holders); !status.ok()) {
    return done(status.withContext(fmt::format("cannot unregister {:#x}", range.base)));
  }
  const auto withdrawn =
      waits_.afterAll(holders.size() + 1, afterWithdrawal(region, std::move(done)));
  const BufferDesc desc = descOf(region);
  for (const auto& holder : holders) holder->withdrawMemoryBuffer(desc, withdrawn);
  withdrawn(Status());
}

StatusCallback Registry::afterWithdrawal(const Region& region, StatusCallback done) {
  const std::optional<std::uint32_t> slot = lender_.listings().revoke(region.id);
  StatusCallback finish = [this, region, done = std::move(done)](const Status& status) {
    finishRemoval(region, status);
    done(status);
  };
  if (!slot) return finish;
  // Peers on this host copy with no connection, so no transport can vouch for them.
  return [this, slot, finish = std::move(finish)](const Status& status) {
    if (!status.ok()) return finish(status);
    network_.post(
        lifetime_.guard([this, slot, finish] { lender_.guests().awaitSlot(*slot, finish); }));
  };
}

void Registry::finishRemoval(const Region& region, const Status& status) {
  if (!status.ok()) {
    const Lock lock(mutex_);
    regions_.at(region.range.base).removal_failed = true;
    return;
  }
  lender_.listings().remove(region.id);
  backings_.release(region.id);
  erase(region.range);
}

Status Registry::retire(const Range& range, Region& region, Holders& holders) {
  std::shared_ptr<Holding> holding;
  {
    const Lock lock(mutex_);
    const auto entry = regions_.find(range.base);
    if (entry == regions_.end() || !(entry->second.live || entry->second.removal_failed)) {
      return Status::NotFound("it is not registered: no registered buffer starts there");
    }
    if (range.length != 0 && range.length != entry->second.range.length) {
      return Status::InvalidArgument(fmt::format("its size was registered as {} bytes, not {}",
                                                 entry->second.range.length, range.length));
    }
    entry->second.live = false;
    entry->second.removal_failed = false;
    ++removals_;
    if (entry->second.options.perm != kLocalReadWrite) {
      withdrawals_.add(entry->second.range, reporter_.uptime());
    }
    holding = entry->second.holding;
  }
  const Lock held(holding->mutex);
  holding->retired = true;
  holders = holding->holders;
  const Lock lock(mutex_);
  region = regions_.at(range.base);
  return {};
}

void Registry::erase(const Range& range) {
  const Lock lock(mutex_);
  counted_bytes_.set(counted_bytes_.get() - regions_.at(range.base).range.length);
  hints_.forget();
  regions_.erase(range.base);
  counted_.set(regions_.size());
}

Status Registry::find(const Range& range, RegionMatch& match) const {
  const Lock lock(mutex_);
  const auto* entry = hints_.find(regions_, range, kLengthOf);
  if (entry == nullptr || !entry->second.live) {
    return Status::InvalidArgument(range.describe() + " are not registered");
  }
  const Region& region = entry->second;
  if (!region.range.contains(range)) {
    return Status::InvalidArgument(
        fmt::format("{} run past the {} of the registered {}", range.describe(),
                    range.base < region.range.base ? "start" : "end", region.range.describe()));
  }
  match = {region.id,         region.range,  region.options.perm, region.transports,
           isGaining(region), region.staged, region.source_only};
  return {};
}

bool Registry::whileRegistered(std::uint64_t id, const Range& range, Permission least,
                               const std::function<void(const std::string&)>& read) const {
  if (range.length == 0 || range.overflows()) return false;
  const Lock lock(mutex_);
  const auto entry = firstOverlap(regions_, range, kLengthOf);
  if (entry == regions_.end()) return false;
  const Region& region = entry->second;
  if (!region.live || region.id != id || !region.range.contains(range) ||
      region.options.perm < least)
    return false;
  read(region.options.location);
  return true;
}

bool Registry::overlaps(const Range& range) const {
  const Lock lock(mutex_);
  return firstOverlap(regions_, range, kLengthOf) != regions_.end();
}

std::vector<RegionInfo> Registry::describe() const {
  const Lock lock(mutex_);
  std::vector<RegionInfo> described;
  described.reserve(regions_.size());
  for (const auto& [base, region] : regions_) {
    if (!region.live) continue;
    described.push_back({region.id, base, region.range.length, region.options.perm,
                         region.transports, region.options.location, isGaining(region),
                         static_cast<std::uint64_t>(region.since.count()), region.staged,
                         static_cast<std::uint64_t>(region.vacated.count()),
                         backings_.needsProc(region.id)});
  }
  return described;
}

}  // namespace moonquake
