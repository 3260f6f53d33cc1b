// The network that streams use: names, port numbers, and the connections that exist.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "harness/sim/connection.h"

namespace moonquake::sim {

class Host;
class Process;

class StreamNetwork {
 public:
  /// Takes the server's end of a new connection, and must close it some day.
  using Acceptor = std::function<void(Socket&)>;

  explicit StreamNetwork(Room& room) : room_(room) {}

  /// Sets `port` to the one taken.
  Status bind(Process& process, const Address& address, Acceptor acceptor, std::uint16_t& port);
  void unbind(const Host& host, std::uint16_t port);

  /// The client's end, which the caller must close some day. Null if no host has that name.
  Socket* connect(Process& process, const Address& address, Purpose purpose);

  /// Those that have an open end, or something still to deliver.
  std::size_t connections() const { return connections_.size(); }

 private:
  Host* resolve(Host& asker, const std::string& name);
  Port& portOf(const Host& host);

  Room& room_;
  std::map<HostId, Port> ports_;
  std::map<std::pair<HostId, std::uint16_t>, Acceptor> acceptors_;
  std::map<std::uint64_t, Connection> connections_;
  std::uint64_t last_id_ = 0;
};

}  // namespace moonquake::sim
