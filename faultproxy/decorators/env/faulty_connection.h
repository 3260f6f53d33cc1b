// Injects faults into one stream, and buffers the bytes that they hold back.
#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "faultproxy/decorators/env/stream_fault_table.h"

namespace moonquake {

/// Buffers the bytes that faults hold back in one direction of a stream. Each chunk has a due time.
/// Chunks leave in order, so a chunk that is due still waits for those before it.
class DelayBuffer {
 public:
  bool empty() const { return chunks_.empty(); }
  std::size_t freeSpace() const { return kCapacity - size_; }

  /// `bytes` must hold at least one byte, and at most `freeSpace`.
  void push(std::vector<std::byte> bytes, TimePoint due) {
    size_ += bytes.size();
    chunks_.push_back({std::move(bytes), due});
  }

  /// Returns when the first chunk may leave.
  std::optional<TimePoint> due() const {
    return empty() ? std::nullopt : std::optional(chunks_.front().due);
  }

  /// Returns the unread part of the first chunk, or nothing if that chunk is not due yet.
  std::span<const std::byte> front(TimePoint now) const {
    if (empty() || chunks_.front().due > now) return {};
    return std::span(chunks_.front().bytes).subspan(offset_);
  }

  /// `bytes` must not exceed the size that `front` returned.
  void consume(std::size_t bytes) {
    size_ -= bytes;
    offset_ += bytes;
    if (offset_ < chunks_.front().bytes.size()) return;
    chunks_.pop_front();
    offset_ = 0;
  }

  /// Moves as many due bytes as fit into `buffer`, and returns their number.
  std::size_t take(std::span<std::byte> buffer, TimePoint now) {
    std::size_t taken = 0;
    while (const std::size_t part = std::min(front(now).size(), buffer.size() - taken)) {
      std::copy_n(front(now).data(), part, buffer.data() + taken);
      consume(part);
      taken += part;
    }
    return taken;
  }

 private:
  static constexpr std::size_t kCapacity = std::size_t{512} << 10;

  struct Chunk {
    std::vector<std::byte> bytes;
    TimePoint due;
  };

  std::list<Chunk> chunks_;
  std::size_t offset_ = 0;  ///< The read position in the first chunk.
  std::size_t size_ = 0;
};

/// The state of one stream of a FaultEnv. It belongs to its executor, and may outlive the user's
/// `Stream` in order to deliver bytes that a fault has held back. While no fault applies and
/// nothing is buffered, calls go straight to the inner stream.
class FaultyConnection {
 public:
  struct Dependencies {
    Env& env;
    Executor& executor;  ///< The wrapped executor, which injects no faults.
    StreamFaultTable& faults;
  };

  /// If `accepted` is null, this connects to `remote` as soon as the faults allow it. It calls
  /// `destroy` once it is closed and has nothing left to send.
  FaultyConnection(Dependencies deps, std::optional<Address> remote, Purpose purpose,
                   std::unique_ptr<Stream> accepted, Closure destroy);

  // These behave as the methods of `Stream` do.
  void setHandler(Closure on_ready);
  /// Acts as `Stream::readIf`, or as `Stream::read` if `allowed` is empty.
  IoResult read(std::span<const std::span<std::byte>> buffers,
                const std::function<bool()>& allowed);
  IoResult write(std::span<const std::span<const std::byte>> buffers);

  // The connection may have been destroyed by the time that either of these returns.
  void close();
  /// Moves all the bytes that the faults now let through, and runs the user's handler.
  void wake();

 private:
  enum Direction : std::uint8_t { kSent, kReceived };

  PathState stateOf(Direction direction) const { return deps_.faults.stateOf(paths_[direction]); }
  TimePoint recordHit(Direction direction, std::size_t bytes = 0);
  std::size_t throttleAllowance(Direction direction);
  void chargeThrottles(Direction direction, std::size_t bytes);
  bool mayPass(Direction direction, TimePoint due);
  void wakeAt(TimePoint when);

  void attach(std::unique_ptr<Stream> stream);
  bool usable();
  void checkForReset();
  bool tryConnect();
  void flush();
  void readAhead();
  IoResult deferError(IoResult result);
  IoResult reportError();
  void finishClosing();

  Dependencies deps_;
  std::optional<Address> remote_;  ///< An accepted stream has none.
  Purpose purpose_;
  std::array<NetworkPath, 2> paths_;  ///< Indexed by direction.
  /// Set until either side ends the stream.
  std::optional<StreamFaultTable::OpenStream> open_stream_;
  Closure destroy_;
  std::unique_ptr<Stream> inner_;  ///< Null until the faults let the connect through.
  std::unique_ptr<Timer> timer_;
  std::optional<TimePoint> timer_due_;
  std::shared_ptr<Closure> handler_;
  /// A wake-up found no handler, so the next handler that is set gets it.
  bool wakeup_pending_ = false;

  TimePoint connect_due_{};
  DelayBuffer sent_;
  DelayBuffer received_;
  std::array<StreamFaultTable::ThrottleWait, 2> throttle_waits_{};  ///< Indexed by direction.
  int inner_error_ = 0;
  TimePoint error_due_{};
  int final_error_ = 0;  ///< Set once the error is visible to the user.
  std::optional<TimePoint> close_due_;
};

}  // namespace moonquake
