#include "engine/core/memory_registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/platform/topology/topology.h"

namespace moonquake {
namespace {

constexpr std::size_t kMaxLocationLength = 64;

constexpr auto kLengthOf = [](const auto& region) { return region.range.length; };

Status validateRegistration(const AddressRange& range, const MemoryOptions& options) {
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

BufferDesc MemoryRegistry::descOf(const Region& region) {
  BufferDesc desc{region.range.base, region.range.length, region.options.location, {},
                  region.id,         region.options.perm};
  for (const TransportType type : kTransportTypes) {
    if ((region.transports & maskOf(type)) != 0) desc.transports.push_back(type);
  }
  return desc;
}

Status MemoryRegistry::add(const AddressRange& range, const MemoryOptions& options) {
  const auto context = [&range] { return "cannot register " + range.describe(); };
  Region region{.range = range,
                .options = options,
                .held_by = std::make_shared<RegionTransports>(),
                .reads = std::make_shared<AccessPermit>()};
  const std::shared_ptr<RegionTransports> held_by = region.held_by;
  const MutexLock region_lock(held_by->mutex);
  Status status = validateRegistration(range, options);
  if (status.ok()) status = reserve(region);
  if (!status.ok()) return status.withContext(context());

  shareable_memory_.addRegion(region.id, range.base, range.length, options.perm);
  status = offer(range.base, *held_by, region);
  if (!status.ok() && region.transports == 0) {
    held_by->removing = true;
    for (const auto& holder : held_by->holders) {
      holder->withdrawMemoryBuffer(descOf(region), [](const Status&) {});
    }
    shareable_memory_.removeRegion(region.id);
    erase(range);
    return status.withContext(context());
  }
  {
    const ShardedMutex::WriteLock lock(mutex_);
    regions_.at(range.base).live = true;
  }
  if (!status.ok()) {
    reporter_.log(LogLevel::kWarning,
                  fmt::format("{} fall back to the other transports until this one takes them: {}",
                              range.describe(), status.message()));
    on_offer_failed_();
  }
  return {};
}

Status MemoryRegistry::reserve(Region& region) {
  const ShardedMutex::WriteLock lock(mutex_);
  if (const auto other = firstOverlap(regions_, region.range, kLengthOf); other != regions_.end()) {
    return Status::InvalidArgument("it overlaps the registered " + other->second.range.describe());
  }
  if (regions_.size() == kMaxRegions) {
    return Status::TooManyRequests(fmt::format("{} buffers is the limit", kMaxRegions));
  }
  region.id = ++last_id_;
  region.registered_at = reporter_.uptime();
  region.last_unregistered = unregistrations_.lastOverlapping(region.range);
  regions_.emplace(region.range.base, region);
  buffer_gauge_.set(regions_.size());
  byte_gauge_.set(byte_gauge_.get() + region.range.length);
  return {};
}

Status MemoryRegistry::offer(std::uint64_t base, RegionTransports& held_by, Region& region) {
  {
    const ShardedMutex::ReadLock lock(mutex_);
    region = regions_.at(base);
  }
  TransportList& holders = held_by.holders;
  const TimePoint began = env_.now();
  TransportMask refused = 0;
  Status first_error;
  for (const TransportType type : kTransportTypes) {
    const std::shared_ptr<Transport> transport = transports_.get(type);
    if (!transport || std::ranges::find(holders, transport) != holders.end()) continue;

    // This drops the claim of a transport that was swapped out.
    region.transports &= ~maskOf(type);
    region.staged &= ~maskOf(type);
    region.source_only &= ~maskOf(type);
    std::vector descs = {descOf(region)};
    if (Status status = transport->addMemoryBuffer(descs, region.options); !status.ok()) {
      if (first_error.ok()) first_error = status.withContext(toString(type));
      refused |= maskOf(type);
      continue;
    }
    holders.push_back(transport);
    if (descs.front().staged) region.staged |= maskOf(type);
    for (const TransportType claimed : descs.front().transports)
      region.transports |= maskOf(claimed);
    for (const TransportType claimed : descs.front().source_only)
      region.source_only |= maskOf(claimed);
  }

  held_by.retries.onAttempt(first_error.ok(), began, env_.now());
  for (const TransportType type : kTransportTypes) {
    if (region.transports == 0 || (refused & ~held_by.refused_by & maskOf(type)) == 0) continue;
    held_by.refused_by |= maskOf(type);
    reporter_.counters().countFallback(type);
  }

  const ShardedMutex::WriteLock lock(mutex_);
  Region& stored = regions_.at(base);
  stored.transports = region.transports;
  stored.staged = region.staged;
  stored.source_only = region.source_only;
  stored.offer_failed = !first_error.ok();
  return first_error;
}

bool MemoryRegistry::offerAll() { return offerAgain(false); }

bool MemoryRegistry::retryOffers() { return offerAgain(true); }

bool MemoryRegistry::offerAgain(bool only_failed) {
  // This includes the buffers that are being added, since they may have missed a new transport.
  std::vector<std::pair<std::uint64_t, std::shared_ptr<RegionTransports>>> chosen;
  {
    const ShardedMutex::ReadLock lock(mutex_);
    for (const auto& [base, region] : regions_) {
      if (!only_failed || region.offer_failed) chosen.emplace_back(base, region.held_by);
    }
  }
  bool all_taken = true;
  for (const auto& entry : chosen) {
    RegionTransports& held_by = *entry.second;
    const MutexLock region_lock(held_by.mutex);
    if (held_by.removing) continue;
    Region region;
    const bool due = !only_failed || held_by.retries.due(env_.now());
    all_taken = due && offer(entry.first, held_by, region).ok() && all_taken;
  }
  return all_taken;
}

void MemoryRegistry::remove(const AddressRange& range, std::function<void(Status)> done) {
  Region region;
  TransportList holders;
  if (Status status = beginRemoval(range, region, holders); !status.ok()) {
    return done(status.withContext(fmt::format("cannot unregister {:#x}", range.base)));
  }
  region.reads->revoke();
  const auto withdrawn =
      barriers_.makeBarrier(holders.size() + 1, afterWithdrawal(region, std::move(done)));
  const BufferDesc desc = descOf(region);
  for (const auto& holder : holders) holder->withdrawMemoryBuffer(desc, withdrawn);
  withdrawn(Status());
}

StatusCallback MemoryRegistry::afterWithdrawal(const Region& region, StatusCallback done) {
  const std::optional<std::uint32_t> slot = exporter_.exportTable().revoke(region.id);
  StatusCallback finish = [this, region, done = std::move(done)](const Status& status) {
    finishRemoval(region, status);
    done(status);
  };
  if (!slot) return finish;
  // Same-host peers copy without a connection, so no transport can confirm that they have stopped.
  return [this, slot, finish = std::move(finish)](const Status& status) {
    if (!status.ok()) return finish(status);
    network_.post(lifetime_.guard(
        [this, slot, finish] { exporter_.attachedPeers().drainSlot(*slot, finish); }));
  };
}

void MemoryRegistry::finishRemoval(const Region& region, const Status& status) {
  if (!status.ok()) {
    const ShardedMutex::WriteLock lock(mutex_);
    regions_.at(region.range.base).removal_failed = true;
    return;
  }
  exporter_.exportTable().remove(region.id);
  shareable_memory_.removeRegion(region.id);
  erase(region.range);
}

Status MemoryRegistry::beginRemoval(const AddressRange& range, Region& region,
                                    TransportList& holders) {
  std::shared_ptr<RegionTransports> held_by;
  {
    const ShardedMutex::WriteLock lock(mutex_);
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
    ++removal_count_;
    if (entry->second.options.perm != kLocalReadWrite) {
      unregistrations_.add(entry->second.range, reporter_.uptime());
    }
    held_by = entry->second.held_by;
  }
  const MutexLock region_lock(held_by->mutex);
  held_by->removing = true;
  holders = held_by->holders;
  const ShardedMutex::WriteLock lock(mutex_);
  region = regions_.at(range.base);
  return {};
}

void MemoryRegistry::erase(const AddressRange& range) {
  const ShardedMutex::WriteLock lock(mutex_);
  byte_gauge_.set(byte_gauge_.get() - regions_.at(range.base).range.length);
  for (auto& cache : lookup_caches_) cache.clear();
  regions_.erase(range.base);
  buffer_gauge_.set(regions_.size());
}

Status MemoryRegistry::find(const AddressRange& range, RegionMatch& match) const {
  const ShardedMutex::ReadLock lock(mutex_);
  const auto* entry = lookup_caches_[lock.shard()].find(regions_, range, kLengthOf);
  if (entry == nullptr || !entry->second.live) {
    return Status::InvalidArgument(range.describe() + " are not registered");
  }
  const Region& region = entry->second;
  if (!region.range.contains(range)) {
    return Status::InvalidArgument(
        fmt::format("{} run past the {} of the registered {}", range.describe(),
                    range.base < region.range.base ? "start" : "end", region.range.describe()));
  }
  match = {region.id,
           region.range,
           region.options.perm,
           region.transports,
           isAddingTransports(region),
           region.staged,
           region.source_only};
  return {};
}

bool MemoryRegistry::withRegistration(std::uint64_t id, const AddressRange& range,
                                      Permission min_perm,
                                      const std::function<void(const std::string&)>& read) const {
  if (range.length == 0 || range.overflows()) return false;
  std::shared_ptr<AccessPermit> reads;
  std::string location;
  {
    const ShardedMutex::ReadLock lock(mutex_);
    const auto entry = firstOverlap(regions_, range, kLengthOf);
    if (entry == regions_.end()) return false;
    const Region& region = entry->second;
    if (!region.live || region.id != id || !region.range.contains(range) ||
        region.options.perm < min_perm)
      return false;
    reads = region.reads;
    location = region.options.location;
  }
  return reads->ifPermitted([&] { read(location); });
}

bool MemoryRegistry::overlaps(const AddressRange& range) const {
  const ShardedMutex::ReadLock lock(mutex_);
  return firstOverlap(regions_, range, kLengthOf) != regions_.end();
}

std::vector<RegionInfo> MemoryRegistry::describe() const {
  const ShardedMutex::ReadLock lock(mutex_);
  std::vector<RegionInfo> described;
  described.reserve(regions_.size());
  for (const auto& [base, region] : regions_) {
    if (!region.live) continue;
    described.push_back({region.id, base, region.range.length, region.options.perm,
                         region.transports, region.options.location, isAddingTransports(region),
                         static_cast<std::uint64_t>(region.registered_at.count()), region.staged,
                         static_cast<std::uint64_t>(region.last_unregistered.count()),
                         shareable_memory_.needsProc(region.id)});
  }
  return described;
}

Status locateMemory(const EngineRuntime& runtime, const AddressRange& range,
                    std::string& location) {
  if (range.base == 0 || range.length == 0 || range.overflows()) return {};
  int gpu = -1;
  Status status = runtime.gpus.openForRange(range.base, range.length, gpu);
  if (gpu >= 0) {
    location = gpuLocation(gpu);
  } else if (status.ok() && location.starts_with("cuda")) {
    status = Status::InvalidArgument(
        "its location names a GPU, but CUDA does not know it as a GPU's, or this build has no "
        "CUDA");
  } else if (location == kAnyLocation) {
    location = runtime.topology.locate(range.base, range.length);
  }
  return status.ok() ? status : status.withContext("cannot register " + range.describe());
}

}  // namespace moonquake
