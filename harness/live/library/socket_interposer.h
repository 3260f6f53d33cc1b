// What a library's `bind`, `listen` and `connect` do in a node. Mooncake listens on every interface
// and asks for no password, so outside a namespace these keep it on loopback. They also lead its
// connections to other nodes through a Relay, if a fault needs that.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/util/mutex.h"
#include "harness/live/library/library_loader.h"
#include "harness/live/library/tcp_proxy.h"
#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

/// An address of either IP family. One that is IPv4 within IPv6 is spelt as IPv4.
std::optional<Address> addressOf(const sockaddr* raw, socklen_t size);
bool isLoopback(const Address& address);
/// Where this process listens for TCP connections.
std::vector<Address> listeningAddresses();

/// One at a time in a process. Thread-safe.
class Sockets {
 public:
  /// `env` is the one with the faults.
  Sockets(const Boot& boot, Env& env);
  ~Sockets();
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;

  static Substitutes substitutes();
  /// Connections to the address in that name are control traffic, and all others data.
  void addSegmentName(const std::string& name);

 private:
  template <auto Method, typename... Args>
  static int enter(Args... args);

  int bindSocket(int fd, const sockaddr* raw, socklen_t size);
  int listenOn(int fd, int backlog);
  int connectSocket(int fd, const sockaddr* raw, socklen_t size);
  Purpose purposeOf(const Address& address) const;

  const Boot& boot_;
  const Site& site_;
  std::optional<Relay> relay_;
  mutable Mutex mutex_;
  std::set<std::string> segment_names_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::live
