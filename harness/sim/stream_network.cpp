#include "harness/sim/stream_network.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "harness/sim/simulation.h"

namespace moonquake::sim {
namespace {

constexpr std::array<std::string_view, 5> kNamesForSelf = {"localhost", "127.0.0.1", "::1",
                                                           "0.0.0.0", "::"};

// So few that a restarted process often gets its predecessor's port, and often does not.
constexpr std::uint16_t kFirstFreePort = 32768;
constexpr std::uint16_t kLastDrawnPort = kFirstFreePort + 3;

}  // namespace

Status StreamNetwork::bind(Process& process, const Address& address, Purpose purpose,
                           Acceptor acceptor, std::uint16_t& port) {
  Host& host = process.host();
  const auto refuse = [&](std::string_view why) {
    return Status::Unavailable(
        fmt::format("cannot listen at {}:{}: {}", address.host, address.port, why));
  };
  if (!address.host.empty() && resolve(host, address.host) != &host) {
    return refuse(fmt::format("this host is {}", host.name()));
  }
  port = address.port;
  if (port == 0) {
    port = process.newRandom().between(kFirstFreePort, kLastDrawnPort);
    while (port != UINT16_MAX && acceptors_.contains({host.id(), port})) ++port;
  }
  if (!acceptors_.try_emplace({host.id(), port}, Binding{purpose, std::move(acceptor)}).second) {
    return refuse("Address already in use");
  }
  room_.trace().add(host.name(), "stream.listen", {port});
  return Status::OK();
}

void StreamNetwork::unbind(const Host& host, std::uint16_t port) {
  acceptors_.erase({host.id(), port});
}

std::vector<std::pair<Address, Purpose>> StreamNetwork::listeners(const Host& host) const {
  std::vector<std::pair<Address, Purpose>> found;
  for (auto entry = acceptors_.lower_bound({host.id(), 0});
       entry != acceptors_.end() && entry->first.first == host.id(); ++entry) {
    found.emplace_back(Address{host.name(), entry->first.second}, entry->second.purpose);
  }
  return found;
}

std::size_t StreamNetwork::cut(const Rule& where) {
  std::size_t count = 0;
  for (auto& [id, connection] : connections_) count += connection.cut(where) ? 1 : 0;
  return count;
}

Socket* StreamNetwork::connect(Process& process, const Address& address, Purpose purpose) {
  const Host* server = resolve(process.host(), address.host);
  if (server == nullptr) return nullptr;
  const std::uint64_t id = ++last_id_;
  room_.trace().add(process.host().name(), "stream.connect", {id, server->id(), address.port});

  const auto accept = [this, place = std::pair(server->id(), address.port)](Socket& socket) {
    const auto acceptor = acceptors_.find(place);
    if (acceptor == acceptors_.end()) return false;
    acceptor->second.acceptor(socket);
    return true;
  };
  Connection::Setup setup{.id = id,
                          .client = portOf(process.host()),
                          .server = portOf(*server),
                          .traffic = trafficOf(purpose),
                          .random = process.newRandom(),
                          .accept = accept,
                          .discard = [this, id] { connections_.erase(id); }};
  return &connections_.try_emplace(id, room_, std::move(setup)).first->second.client();
}

Host* StreamNetwork::resolve(Host& asker, const std::string& name) {
  if (std::ranges::find(kNamesForSelf, name) != kNamesForSelf.end()) return &asker;
  return room_.findHost(name.ends_with('.') ? name.substr(0, name.size() - 1) : name);
}

Port& StreamNetwork::portOf(const Host& host) {
  return ports_.try_emplace(host.id(), Port{{host.id()}, host.name()}).first->second;
}

}  // namespace moonquake::sim
