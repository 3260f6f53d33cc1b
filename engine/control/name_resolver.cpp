#include "engine/control/name_resolver.h"

#include "engine/util/host_name.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxLookups = 4096;
constexpr std::size_t kMaxCachedNames = 65536;
constexpr Duration kMinRefreshInterval = 100ms;

void warnOfLoopbackRecord(const EngineRuntime& runtime, const store::MetadataStore& store) {
  const EngineSettings& settings = runtime.settings;
  if (!isLoopback(settings.listen.host) || isLoopback(store.serverHost())) return;
  runtime.reporter.log(LogLevel::kWarning,
                       "this engine publishes " + settings.listen.host +
                           ", which no other machine can reach; set rpc_server_hostname");
}

}  // namespace

NameResolver::NameResolver(const EngineRuntime& runtime,
                           std::unique_ptr<store::MetadataStore> store, ControlServer& server,
                           PeerTable& peers)
    : runtime_(runtime),
      server_(server),
      peers_(peers),
      store_(std::move(store)),
      lease_(runtime, *store_, {runtime.settings.listen.host, server.port()},
             [this] { onLeaseRound(); }) {
  peers.setNameService(*this);
  warnOfLoopbackRecord(runtime, *store_);
}

void NameResolver::whenStarted(std::function<void(Status)> done) {
  if (started_) return done(permanentError());
  on_started_ = std::move(done);
}

Status NameResolver::permanentError() const {
  if (lease_.ownership() == NameLease::Ownership::kTaken)
    return Status::InvalidArgument(lease_.conflict());
  const bool permanent = lease_.storeStatus().code() == Status::Code::kInvalidArgument;
  return permanent ? lease_.storeStatus() : Status();
}

void NameResolver::onLeaseRound() {
  const bool name_lost = !nameConflict().empty();
  server_.setNameLost(name_lost);
  if (name_lost) peers_.forEach([this](Peer& peer) { peer.reconnect(nameConflict()); });
  started_ = true;
  if (on_started_) std::exchange(on_started_, nullptr)(permanentError());
}

void NameResolver::resolve(const std::string& name, TimePoint deadline, AddressCallback done) {
  if (closing_) return done(shutDownFailure().toStatus(), {});
  if (lookups_.size() == kMaxLookups) {
    return done(Status::TooManyRequests("the queue of lookups in the store is full"), {});
  }
  const std::uint64_t id = ++last_lookup_id_;
  Lookup& lookup = lookups_.emplace(id, Lookup{name, std::move(done), {1ms, 250ms}}).first->second;
  lookup.last_error = store_->displayName() + " did not answer in time";
  lookup.retry_timer = runtime_.network.makeTimer([this, id] { tryLookup(id); });
  lookup.deadline_timer = runtime_.network.makeTimer(
      [this, id] { finish(id, Status::Timeout(lookups_.at(id).last_error)); });
  lookup.deadline_timer->arm(deadline);
  tryLookup(id);
}

void NameResolver::tryLookup(std::uint64_t id) {
  Lookup& lookup = lookups_.at(id);
  if (lease_.ownership() != NameLease::Ownership::kOwned) {
    if (const Status error = permanentError(); !error.ok()) return finish(id, error);
    if (!lease_.storeStatus().ok()) lookup.last_error = lease_.storeStatus().message();
    if (!lease_.conflict().empty()) lookup.last_error = lease_.conflict();
    lookup.retry_timer->arm(runtime_.env.now() + lookup.backoff.delay());
    return lookup.backoff.grow();
  }
  // The store is timing out, so asking it would delay every lookup by a full timeout.
  if (lease_.storeStatus().code() == Status::Code::kTimeout && cache_.contains(lookup.name)) {
    return useCacheOrRetry(id, {});
  }
  read(id, store::keyOf(lookup.name),
       [this, id](const Lookup& current, const store::OptionalValue& value) {
         if (!value) return onAbsent(id);
         const Status status = cacheRecord(current.name, *value);
         finish(id, status, status.ok() ? cache_.at(current.name).address : Address());
       });
}

void NameResolver::read(
    std::uint64_t id, const std::string& key,
    const std::function<void(const Lookup&, const store::OptionalValue&)>& on_value) {
  store_->get(key,
              lifetime_.guard([=, this](const Status& status, const store::OptionalValue& value) {
                const auto lookup = lookups_.find(id);
                if (lookup == lookups_.end()) return;
                if (status.ok()) return on_value(lookup->second, value);
                const Status error = status.withContext(store_->displayName());
                const bool permanent = status.code() == Status::Code::kInvalidArgument;
                if (permanent && !cache_.contains(lookup->second.name)) return finish(id, error);
                useCacheOrRetry(id, error.message());
              }));
}

// A missing key proves nothing if the store has just lost its data. Reading our own record shows
// whether it has.
void NameResolver::onAbsent(std::uint64_t id) {
  read(id, lease_.key(), [this, id](const Lookup& lookup, const store::OptionalValue& own_record) {
    const std::string absent = store_->displayName() + " has no engine of that name";
    const Peer* peer = peers_.find(lookup.name);
    const bool connected = peer != nullptr && peer->hasSession();
    if (own_record != lease_.record() || !lease_.storeIsRepopulated() || connected)
      return useCacheOrRetry(id, absent);
    cache_.erase(lookup.name);
    finish(id, Status::NotFound(absent));
  });
}

void NameResolver::useCacheOrRetry(std::uint64_t id, const std::string& error) {
  Lookup& lookup = lookups_.at(id);
  if (const auto cached = cache_.find(lookup.name); cached != cache_.end()) {
    return finish(id, {}, cached->second.address);
  }
  lookup.last_error = error;
  lookup.retry_timer->arm(runtime_.env.now() + lookup.backoff.delay());
  lookup.backoff.grow();
}

void NameResolver::finish(std::uint64_t id, const Status& status, Address address) {
  if (const auto lookup = lookups_.extract(id)) lookup.mapped().done(status, address);
}

Status NameResolver::cacheRecord(const std::string& name, const std::string& value) {
  store::NameRecord record;
  Address address;
  if (Status status = readRecord(value, record, address); !status.ok()) {
    return status.withContext("in " + store_->displayName());
  }
  if (cache_.size() >= kMaxCachedNames && !cache_.contains(name)) cache_.erase(cache_.begin());
  cache_[name].address = address;
  if (Peer* peer = peers_.find(name)) peer->moveTo(address);
  return {};
}

void NameResolver::refreshAddress(const std::string& name) {
  const Peer* peer = peers_.find(name);
  if (closing_ || peer == nullptr) return;
  CachedAddress& cached =
      cache_.try_emplace(name, CachedAddress{peer->ref()->address}).first->second;
  if (runtime_.env.now() < cached.next_refresh) return;
  cached.next_refresh = TimePoint::max();
  store_->get(store::keyOf(name), lifetime_.guard([this, name](const Status& status,
                                                               const store::OptionalValue& value) {
    if (const auto entry = cache_.find(name); entry != cache_.end()) {
      entry->second.next_refresh = runtime_.env.now() + kMinRefreshInterval;
    }
    if (status.ok() && value) cacheRecord(name, *value);
  }));
}

void NameResolver::close(Closure done) {
  if (closed_) return done();
  on_closed_.push_back(std::move(done));
  if (std::exchange(closing_, true)) return;
  lifetime_.invalidate();
  while (!lookups_.empty()) finish(lookups_.begin()->first, shutDownFailure().toStatus());
  lease_.release([this] { finishClose(); });
}

void NameResolver::finishClose() {
  closed_ = true;
  for (const Closure& done : std::exchange(on_closed_, {})) done();
}

}  // namespace moonquake
