#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/control_server.h"
#include "engine/control/name_lease.h"
#include "engine/control/peer_table.h"

namespace moonquake {

/// Resolves segment names through the metadata store, and publishes this engine's own name there.
/// The store only supplies an address; the handshake establishes which engine is at that address.
/// Belongs to the network executor.
class NameResolver final : private NameService {
 public:
  using AddressCallback = std::function<void(const Status&, const Address&)>;

  NameResolver(const EngineRuntime& runtime, std::unique_ptr<store::MetadataStore> store,
               ControlServer& server, PeerTable& peers);

  /// `done` runs after the first attempt to publish. It gets an error only if retrying would not
  /// help.
  void whenStarted(std::function<void(Status)> done);
  /// While the store is unreachable or being repopulated, this gives the cached address, or retries
  /// with backoff if there is none.
  void resolve(const std::string& name, TimePoint deadline, AddressCallback done);

  /// Fails the pending lookups, and removes our name from the store.
  void close(Closure done);
  /// Runs the callbacks that were given to `close`, without waiting any longer for the store.
  void finishClose();

 private:
  struct Lookup {
    std::string name;
    AddressCallback done;
    Backoff backoff;
    std::unique_ptr<Timer> retry_timer{};
    std::unique_ptr<Timer> deadline_timer{};
    std::string last_error{};
  };
  struct CachedAddress {
    Address address;
    TimePoint next_refresh{};
  };

  const std::string& nameConflict() const override { return lease_.conflict(); }
  void refreshAddress(const std::string& name) override;

  void onLeaseRound();
  Status permanentError() const;
  void tryLookup(std::uint64_t id);
  /// `on_value` runs only if the read succeeds and the lookup is still pending.
  void read(std::uint64_t id, const std::string& key,
            const std::function<void(const Lookup&, const store::OptionalValue&)>& on_value);
  void onAbsent(std::uint64_t id);
  /// Handles a lookup that the store cannot answer yet.
  void useCacheOrRetry(std::uint64_t id, const std::string& error);
  void finish(std::uint64_t id, const Status& status, Address address = {});
  Status cacheRecord(const std::string& name, const std::string& value);

  const EngineRuntime& runtime_;
  ControlServer& server_;
  PeerTable& peers_;
  const std::unique_ptr<store::MetadataStore> store_;
  NameLease lease_;
  bool started_ = false;
  std::function<void(Status)> on_started_;
  std::map<std::uint64_t, Lookup> lookups_;
  std::uint64_t last_lookup_id_ = 0;
  std::map<std::string, CachedAddress> cache_;
  bool closing_ = false;
  bool closed_ = false;
  std::vector<Closure> on_closed_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
