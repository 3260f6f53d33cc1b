// The real executor, with what sockets need from it. Asio is behind this header, in one file,
// because every file that includes it takes several times as long to compile.
#pragma once

#include <moonquake/env.h>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Tells when a descriptor is ready. Destroy it before closing the descriptor.
class Readiness {
 public:
  virtual ~Readiness() = default;
  /// Each runs the handler once, when the descriptor is ready in that way (it may be already) or
  /// has failed. Asking again before that changes nothing.
  virtual void awaitReadable() = 0;
  virtual void awaitWritable() = 0;
};

/// Its objects and handlers follow the rules at the top of env.h.
class EventLoop : public Executor {
 public:
  /// With no addresses, the name is unknown.
  using ResolveHandler = std::function<void(std::vector<SocketAddress>)>;

  /// Its thread takes `name`, as far as the kernel has room.
  static std::unique_ptr<EventLoop> create(Env& env, std::string_view name);
  /// Whether the caller runs on any event loop.
  static bool onLoopThread();

  /// Null, with errno set, if the kernel will not watch `fd`.
  virtual std::unique_ptr<Readiness> track(int fd, Closure on_ready) = 0;

  /// Asks the system's resolver, on another thread. Nothing can interrupt it there, so the loop's
  /// destructor waits for a look-up that has begun.
  virtual std::unique_ptr<Watch> resolve(const Address& address, ResolveHandler on_done) = 0;
};

}  // namespace moonquake::os
