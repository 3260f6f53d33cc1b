// Carries a library's TCP connections on over an Env's streams, where the run's faults reach them.
// A connection that one end has half closed is closed whole, once its bytes have been passed on.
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

class Relay {
 public:
  /// It listens on that host.
  Relay(Env& env, std::string host);
  ~Relay() { executor_->stop(); }

  /// Thread-safe. The port whose connections lead on to that address; 0 if none can be had.
  std::uint16_t portFor(const Address& address, Purpose purpose);

 private:
  /// One direction of a connection.
  class Leg {
   public:
    /// Returns false once `from` has ended, and all that it sent has gone on.
    bool pump(Stream& from, Stream& to);

   private:
    std::vector<std::byte> buffer_ = std::vector<std::byte>(64 << 10);
    std::span<const std::byte> unsent_;
  };

  struct Connection {
    std::unique_ptr<Stream> near;
    std::unique_ptr<Stream> far;
    Leg out{};
    Leg back{};
  };

  void carry(std::unique_ptr<Stream> near, const Address& address, Purpose purpose);

  std::string host_;
  std::unique_ptr<Executor> executor_;
  std::map<std::tuple<std::string, std::uint16_t, Purpose>, std::unique_ptr<Listener>> listeners_;
  std::list<Connection> connections_;
};

}  // namespace moonquake::live
