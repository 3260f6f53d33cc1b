#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "engine/control/peer.h"

namespace moonquake {

/// The peers that this engine initiates to, by name. One that nothing has referred to for a while
/// is dropped, with its connections. Belongs to the network executor.
class PeerTable {
 public:
  explicit PeerTable(const Runtime& runtime);

  /// Before the first peer is made.
  void setNameService(NameService& names) { names_ = &names; }

  /// The peer of that name; unless it has a session, it is dialled at `address`. Null after
  /// `close`.
  Peer* get(const std::string& name, const Address& address);
  /// Null after `close`.
  Peer* find(const PeerRef& ref) const { return closed_ ? nullptr : ref.peer; }
  /// Null if it is not in the table.
  Peer* find(const std::string& name) const;
  std::size_t size() const { return peers_.size(); }
  void forEach(const std::function<void(Peer&)>& visit);
  void close();

 private:
  struct Entry {
    std::unique_ptr<Peer> peer;
    bool was_unused = false;  ///< At the last sweep.
  };

  void sweep();

  const Runtime& runtime_;
  NameService* names_ = nullptr;
  bool closed_ = false;
  std::uint64_t errand_numbers_ = 0;
  std::map<std::string, Entry> peers_;
  std::unique_ptr<Timer> timer_;
};

}  // namespace moonquake
