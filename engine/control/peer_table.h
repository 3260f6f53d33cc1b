#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "engine/control/peer.h"

namespace moonquake {

/// The peers for which this engine is the initiator, by name. A peer that has been unused for a
/// while is evicted, with its connections. Belongs to the network executor.
class PeerTable {
 public:
  explicit PeerTable(const EngineRuntime& runtime);

  /// Must be called before the first peer is created.
  void setNameService(NameService& name_service) { name_service_ = &name_service; }

  /// Finds or creates the peer of that name. Unless it has a session, it will connect to `address`.
  /// Returns null after `close`.
  Peer* get(const std::string& name, const Address& address);
  /// Returns null after `close`.
  Peer* find(const PeerRef& ref) const { return closed_ ? nullptr : ref.peer; }
  /// Returns null if the peer is not in the table.
  Peer* find(const std::string& name) const;
  std::size_t size() const { return peers_.size(); }
  void forEach(const std::function<void(Peer&)>& visit);
  void close();

 private:
  struct Entry {
    std::unique_ptr<Peer> peer;
    bool was_unused = false;  ///< Whether the last eviction pass found it unused.
  };

  void evictUnused();

  const EngineRuntime& runtime_;
  NameService* name_service_ = nullptr;
  bool closed_ = false;
  std::uint64_t call_counter_ = 0;
  std::map<std::string, Entry> peers_;
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake
