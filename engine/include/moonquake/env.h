// The engine's seam to the operating system: time, randomness, executors, byte streams, the log.
//
// Threading. Env's methods and Executor::post are thread-safe. Everything else that an executor
// makes belongs to it: use and destroy it on that executor, or on the owning thread while the
// executor is not running (before start, after stop), and destroy it before the executor.
//
// Handlers. A handler runs on its executor, never inside the call that set or armed it, and never
// after its object is destroyed. It may destroy that object.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake {

/// Monotonic time. Only `Env::now` gives it.
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarning, kError };

struct Address {
  std::string host;
  std::uint16_t port = 0;
};

/// What a stream carries, so that a fault can cut one kind and spare the other.
enum class Purpose : std::uint8_t { kControl, kData };

/// Keeps a handler registered for as long as it exists.
class Watch {
 public:
  virtual ~Watch() = default;
};

class Timer {
 public:
  virtual ~Timer() = default;
  /// Runs the handler once, at `when` or as soon after as it can. Replaces an earlier `arm`.
  virtual void arm(TimePoint when) = 0;
  virtual void cancel() = 0;
};

/// `bytes` moved, or `error`: an errno, which is final for the stream. With neither, the call would
/// have blocked. The end of the peer's data reads as EPIPE.
struct IoResult {
  std::size_t bytes = 0;
  int error = 0;
};

/// An ordered byte stream that never blocks, and touches a buffer only during the call that is
/// given it. Destroying it closes it, and what was already written may still reach the peer. But
/// one that `connect` made for Purpose::kData is reset, also if its process is killed: what has not
/// left this host is dropped, and the peer reads ECONNRESET after the rest.
class Stream {
 public:
  virtual ~Stream() = default;

  /// The handler runs when a `read` or `write` that would have blocked is worth trying again, and
  /// perhaps at other times. So call each until it would block, or expect no wake-up for it.
  virtual void setHandler(Closure on_ready) = 0;

  /// Both would block while the stream is connecting, and return the error if that fails:
  /// ECONNREFUSED means that nothing listens there. At least one byte must be offered.
  virtual IoResult read(std::span<const std::span<std::byte>> buffers) = 0;
  virtual IoResult write(std::span<const std::span<const std::byte>> buffers) = 0;

  /// As `read`, unless `allowed` returns false: then nothing moves, and no wake-up is owed. A
  /// stream that can tell that its thread was stopped between the question and the read asks again.
  virtual IoResult readIf(std::span<const std::span<std::byte>> buffers,
                          const std::function<bool()>& allowed) {
    return allowed() ? read(buffers) : IoResult{};
  }
};

class Listener {
 public:
  virtual ~Listener() = default;
  virtual std::uint16_t port() const = 0;
  /// The address that it is bound to, as numbers. Empty where there is none, as in the simulator;
  /// the engine then judges by the host that it asked for whether it is on loopback.
  virtual std::string boundHost() const { return {}; }
};

using AcceptHandler = std::function<void(std::unique_ptr<Stream>)>;
using HostHandler = std::function<void(const std::vector<std::string>& addresses)>;

/// Runs closures and handlers one at a time.
class Executor {
 public:
  /// Stops first, if need be.
  virtual ~Executor() = default;

  /// Nothing runs before this.
  virtual void start() = 0;
  /// Runs what has been posted, and what that posts in turn, then returns once nothing runs or ever
  /// will. Waits for no timer or stream. Not from this executor; harmless a second time.
  virtual void stop() = 0;

  /// Closures run in the order of posting. One that is posted after `stop` is dropped.
  virtual void post(Closure closure) = 0;

  /// Offers the caller's thread, which has nothing to do until `done` returns true. Meanwhile the
  /// executor may run its work on it, and `done` between the pieces. False if it declines, or gives
  /// the thread back sooner. Thread-safe; not from an executor.
  virtual bool borrowThread(const std::function<bool()>& /*done*/) { return false; }

  virtual std::unique_ptr<Timer> makeTimer(Closure handler) = 0;

  /// Port 0 picks a free one.
  virtual Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                        std::unique_ptr<Listener>& listener) = 0;
  /// Never null: a failure shows in the stream's `read` and `write`.
  virtual std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) = 0;
  /// Runs the handler once, with the addresses that `connect` would try for a host: none if it is
  /// unknown. Null, as by default, where no host has a second name.
  virtual std::unique_ptr<Watch> lookUpHost(const std::string& /*host*/, HostHandler /*on_done*/) {
    return nullptr;
  }

  /// Runs the handler when `fd` turns readable; the handler reads until EAGAIN. The caller keeps
  /// `fd`. Null where there are no descriptors, as in the simulator.
  virtual std::unique_ptr<Watch> watchReadable(int fd, Closure handler) = 0;
};

class Env {
 public:
  virtual ~Env() = default;

  /// Real time, threads and sockets.
  static std::shared_ptr<Env> system();

  virtual TimePoint now() = 0;
  virtual std::uint64_t random() = 0;
  virtual std::unique_ptr<Executor> makeExecutor(std::string_view name) = 0;
  /// False on an executor, where waiting would stop the very work that is waited for.
  virtual bool mayBlock() = 0;
  virtual void log(LogLevel level, std::string_view line) = 0;
};

}  // namespace moonquake
