#include "engine/control/peer_table.h"

namespace moonquake {
namespace {

// The delay lets a program that closes a handle and soon opens another keep its connections.
constexpr Duration kEvictionPeriod = std::chrono::seconds(2);

}  // namespace

PeerTable::PeerTable(const EngineRuntime& runtime)
    : runtime_(runtime), timer_(runtime.network.makeTimer([this] { evictUnused(); })) {}

Peer* PeerTable::get(const std::string& name, const Address& address) {
  if (closed_) return nullptr;
  if (peers_.empty()) timer_->arm(runtime_.env.now() + kEvictionPeriod);
  Entry& entry = peers_[name];
  if (!entry.peer) {
    entry.peer = std::make_unique<Peer>(runtime_, name, address, call_counter_, name_service_);
  }
  entry.peer->suggestAddress(address);
  entry.was_unused = false;
  return entry.peer.get();
}

Peer* PeerTable::find(const std::string& name) const {
  const auto entry = peers_.find(name);
  return entry == peers_.end() ? nullptr : entry->second.peer.get();
}

void PeerTable::forEach(const std::function<void(Peer&)>& visit) {
  for (const auto& [name, entry] : peers_) visit(*entry.peer);
}

void PeerTable::close() {
  closed_ = true;
  forEach([](Peer& peer) { peer.shutDown(); });
  peers_.clear();
  timer_->cancel();
}

void PeerTable::evictUnused() {
  for (auto next = peers_.begin(); next != peers_.end();) {
    const auto current = next++;
    Entry& entry = current->second;
    if (entry.peer->unused() && std::exchange(entry.was_unused, true)) peers_.erase(current);
  }
  if (!peers_.empty()) timer_->arm(runtime_.env.now() + kEvictionPeriod);
}

}  // namespace moonquake
