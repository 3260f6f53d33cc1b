// The network that streams use: names, port numbers, and the connections that exist.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "harness/sim/sim_connection.h"

namespace moonquake::sim {

class Host;
class Process;

class StreamNetwork {
 public:
  /// Takes the server's end of a new connection, and must close it some day.
  using Acceptor = std::function<void(Socket&)>;

  explicit StreamNetwork(Room& room) : room_(room) {}

  /// Sets `port` to the one taken.
  Status bind(Process& process, const Address& address, Purpose purpose, Acceptor acceptor,
              std::uint16_t& port);
  void unbind(const Host& host, std::uint16_t port);
  std::vector<std::pair<Address, Purpose>> listeners(const Host& host) const;

  /// Resets the open connections that the rule selects, and returns how many.
  std::size_t cut(const Rule& where);

  /// The client's end, which the caller must close some day. Null if no host has that name.
  Socket* connect(Process& process, const Address& address, Purpose purpose);

  /// Null if there is none. As in DNS, a name may end in a dot.
  Host* resolve(Host& asker, const std::string& name);

  /// Those that have an open end, or something still to deliver.
  std::size_t connections() const { return connections_.size(); }

 private:
  struct Binding {
    Purpose purpose;
    Acceptor acceptor;
  };

  Port& portOf(const Host& host);

  Room& room_;
  std::map<HostId, Port> ports_;
  std::map<std::pair<HostId, std::uint16_t>, Binding> acceptors_;
  std::map<std::uint64_t, Connection> connections_;
  std::uint64_t last_id_ = 0;
};

}  // namespace moonquake::sim
