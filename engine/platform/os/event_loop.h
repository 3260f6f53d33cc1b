// The real Executor, with the extra methods that sockets need. Asio is confined to the one source
// file behind this header, because every file that includes it takes several times as long to
// compile.
#pragma once

#include <moonquake/env.h>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/platform/os/socket.h"

namespace moonquake::os {

/// Reports when a descriptor is ready. Destroy it before closing the descriptor.
class ReadinessWatch {
 public:
  virtual ~ReadinessWatch() = default;
  /// Each runs the handler once, when the descriptor is ready in that direction (it may be already)
  /// or has an error. A second call before then has no effect.
  virtual void awaitReadable() = 0;
  virtual void awaitWritable() = 0;
};

/// Its objects and handlers follow the rules at the top of env.h.
class EventLoop : public Executor {
 public:
  /// An empty list means that the name did not resolve.
  using ResolveHandler = std::function<void(std::vector<SocketAddress>)>;

  /// The loop's thread is given `name`, truncated to the kernel's limit.
  static std::unique_ptr<EventLoop> create(Env& env, std::string_view name);
  /// Whether the caller runs on any event loop.
  static bool onLoopThread();

  /// Returns null, with errno set, if the kernel cannot watch `fd`.
  virtual std::unique_ptr<ReadinessWatch> watchReadiness(int fd, Closure on_ready) = 0;

  /// Calls the system's resolver on another thread. That call cannot be interrupted, so the loop's
  /// destructor waits for a lookup that has begun.
  virtual std::unique_ptr<Watch> resolve(const Address& address, ResolveHandler on_done) = 0;
};

}  // namespace moonquake::os
