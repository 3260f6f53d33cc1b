// Forwards a library's TCP connections over an Env's streams, where the run's faults apply to them.
// If one end half-closes a connection, the whole connection is closed once its bytes have been
// forwarded.
#pragma once

#include <moonquake/env.h>

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace moonquake::live {

class TcpProxy {
 public:
  /// The proxy listens on `host`.
  TcpProxy(Env& env, std::string host);
  ~TcpProxy() { executor_->stop(); }

  /// Returns the local port whose connections are forwarded to `address`, or 0 if none is
  /// available. It is thread-safe.
  std::uint16_t portFor(const Address& address, Purpose purpose);

 private:
  /// Forwards one direction of a connection.
  class OneWayForwarder {
   public:
    /// Returns false once `from` has closed, and everything that it sent has been forwarded.
    bool pump(Stream& from, Stream& to);

   private:
    std::vector<std::byte> buffer_ = std::vector<std::byte>(64 << 10);
    std::span<const std::byte> unsent_;
  };

  struct Connection {
    std::unique_ptr<Stream> client;
    std::unique_ptr<Stream> server;
    OneWayForwarder to_server{};
    OneWayForwarder to_client{};
  };

  void forward(std::unique_ptr<Stream> client, const Address& address, Purpose purpose);

  std::string host_;
  std::unique_ptr<Executor> executor_;
  std::map<std::tuple<std::string, std::uint16_t, Purpose>, std::unique_ptr<Listener>> listeners_;
  std::list<Connection> connections_;
};

}  // namespace moonquake::live
