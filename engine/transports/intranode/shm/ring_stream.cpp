#include "engine/transports/intranode/shm/ring_stream.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/platform/os/checked_io.h"
#include "engine/platform/os/shared_file.h"
#include "engine/platform/os/unix_socket.h"
#include "engine/transports/intranode/shm/ring_layout.h"
#include "engine/util/deferred_work.h"

#if defined(__SANITIZE_THREAD__)
#define MOONQUAKE_RING_UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define MOONQUAKE_RING_UNDER_TSAN
#endif
#endif

namespace moonquake::shm {
namespace {

// An end publishes its position after this many bytes, so that the other can copy meanwhile.
constexpr std::size_t kStepBytes = 64 << 10;
// An executor that other work keeps awake stops polling a ring after this many polls in vain.
constexpr int kMaxEmptyPolls = 1024;
constexpr Duration kIdleCheckInterval = std::chrono::seconds(1);

/// Two ends in one process map the ring at different addresses, so ThreadSanitizer does not see
/// that its positions order their accesses. This shows it an equivalent order.
void showOrderToSanitizer() {
#ifdef MOONQUAKE_RING_UNDER_TSAN
  static std::atomic<int> order;
  ++order;
#endif
}

/// Calls `copy(ring_bytes, offset, length)` for the one or two pieces of the ring that hold
/// `length` bytes from `position` on.
void forEachPiece(std::byte* ring, std::uint64_t position, std::size_t length, const auto& copy) {
  const std::size_t start = position % kRingBytes;
  const std::size_t first = std::min(length, kRingBytes - start);
  if (first > 0) copy(ring + start, 0, first);
  if (first < length) copy(ring, first, length - first);
}

class RingStream final : public Stream {
 public:
  /// `side` is the direction that this end writes.
  static Status open(Env& env, Executor& executor, os::Socket socket, const FileDescriptor& file,
                     std::size_t side, std::unique_ptr<Stream>& stream) {
    os::MemoryMapping mapping;
    Status status = os::MemoryMapping::mapReceived(file, sizeof(RingFile), true, mapping);
    if (!status.ok()) return status;
    auto ring =
        std::make_unique<RingStream>(env, executor, std::move(socket), std::move(mapping), side);
    if (!ring->wakeups_) return Status::Unavailable("cannot watch a ring's Unix socket");
    stream = std::move(ring);
    return {};
  }

  RingStream(Env& env, Executor& executor, os::Socket socket, os::MemoryMapping mapping,
             std::size_t side)
      : env_(env),
        executor_(executor),
        socket_(std::move(socket)),
        mapping_(std::move(mapping)),
        out_(mapping_.as<RingFile>().control.at(side)),
        in_(mapping_.as<RingFile>().control.at(1 - side)),
        out_bytes_(mapping_.as<RingFile>().bytes.at(side).data()),
        in_bytes_(mapping_.as<RingFile>().bytes.at(1 - side).data()),
        wakeups_(executor.watchReadable(socket_.fd(), [this] { onSocketReadable(); })),
        idle_timer_(executor.makeTimer([this] { releasePagesIfIdle(); })),
        wake_later_(executor, [this] { wake(); }) {}

  void setHandler(Closure on_ready) override { handler_ = std::move(on_ready); }

  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return readWith(buffers, [this] {
      for (const os::MemoryCopy& copy : copies_) std::memcpy(copy.to, copy.from, copy.length);
      return true;
    });
  }

  IoResult readIf(std::span<const std::span<std::byte>> buffers,
                  const std::function<bool()>& allowed) override {
    return readWith(buffers, [&] { return os::copyIf(copies_, allowed); });
  }

  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    if (peer_closed_) return {.error = EPIPE};
    const std::uint64_t start = written_;
    std::uint64_t published = start;
    for (std::span<const std::byte> buffer : buffers) {
      while (!buffer.empty() && written_ - start < kRingBytes && hasRoom()) {
        const std::size_t length =
            std::min({buffer.size(), room_end_ - written_, published + kStepBytes - written_});
        forEachPiece(out_bytes_, written_, length,
                     [&](std::byte* to, std::size_t offset, std::size_t count) {
                       std::memcpy(to, buffer.data() + offset, count);
                     });
        written_ += length;
        buffer = buffer.subspan(length);
        if (written_ == published + kStepBytes)
          publish(out_.written, published = written_, out_.reader_sleeps);
      }
      if (!buffer.empty()) break;
    }
    if (corrupt_) return {.error = EPROTO};
    if (written_ == start) return block(awaits_room_);
    if (written_ != published) publish(out_.written, written_, out_.reader_sleeps);
    if (!std::exchange(holds_pages_, true)) idle_timer_->arm(env_.now() + kIdleCheckInterval);
    return {.bytes = written_ - start};
  }

 private:
  /// These two read the peer's position only when what they knew is used up, since each read takes
  /// its cache line away from the peer. An impossible position makes the stream corrupt.
  bool hasBytes() {
    if (consumed_ == readable_end_) {
      const std::uint64_t end = in_.written;
      showOrderToSanitizer();
      corrupt_ = corrupt_ || end - consumed_ > kRingBytes;
      if (!corrupt_) readable_end_ = end;
    }
    return consumed_ != readable_end_;
  }
  bool hasRoom() {
    if (written_ == room_end_) {
      const std::uint64_t consumed = out_.consumed;
      corrupt_ = corrupt_ || written_ - consumed > kRingBytes;
      if (!corrupt_) room_end_ = consumed + kRingBytes;
    }
    return written_ != room_end_;
  }

  /// Reads one step. `make_copies` makes `copies_`, or returns false.
  IoResult readWith(std::span<const std::span<std::byte>> buffers, const auto& make_copies) {
    if (!hasBytes()) {
      if (corrupt_ || peer_closed_) return {.error = corrupt_ ? EPROTO : EPIPE};
      return block(awaits_bytes_);
    }
    const std::size_t limit = std::min<std::size_t>(readable_end_ - consumed_, kStepBytes);
    std::size_t total = 0;
    copies_.clear();
    for (const std::span<std::byte> buffer : buffers) {
      const std::size_t length = std::min(buffer.size(), limit - total);
      forEachPiece(in_bytes_, consumed_ + total, length,
                   [&](const std::byte* from, std::size_t offset, std::size_t count) {
                     copies_.push_back({buffer.data() + offset, from, count});
                   });
      total += length;
      if (total == limit) break;
    }
    if (!make_copies()) return {};
    publish(in_.consumed, consumed_ += total, in_.writer_sleeps);
    return {.bytes = total};
  }

  void publish(std::atomic<std::uint64_t>& position, std::uint64_t value,
               std::atomic<std::uint32_t>& peer_sleeps) {
    showOrderToSanitizer();
    position = value;
    if (peer_sleeps != 0 && peer_sleeps.exchange(0) != 0) os::sendWakeup(socket_);
  }

  /// Arranges for the handler to run when the call that would block is worth retrying.
  IoResult block(bool& awaits) {
    awaits = true;
    empty_polls_ = 0;
    if (!polling_)
      polling_ = executor_.pollWhileSpinning([this] { return poll(); }, [this] { stopPolling(); });
    if (!polling_) stopPolling();
    return {};
  }

  bool ready() { return (awaits_bytes_ && hasBytes()) || (awaits_room_ && hasRoom()) || corrupt_; }

  bool poll() {
    if (ready()) {
      wake();
      return true;
    }
    if (++empty_polls_ > kMaxEmptyPolls) stopPolling();
    return false;
  }

  void stopPolling() {
    polling_.reset();
    if (awaits_bytes_) in_.reader_sleeps = 1;
    if (awaits_room_) out_.writer_sleeps = 1;
    if (ready()) wake_later_.schedule();
  }

  void onSocketReadable() {
    peer_closed_ = peer_closed_ || !os::receiveWakeups(socket_);
    wake();
  }

  void wake() {
    awaits_bytes_ = awaits_room_ = false;
    const Closure handler = handler_;  // The handler may destroy this stream.
    if (handler) handler();
  }

  /// Only the writer can know that no byte is about to be stored, so each end frees the pages of
  /// the direction that it writes.
  void releasePagesIfIdle() {
    if (std::exchange(written_at_idle_check_, written_) != written_ || out_.consumed != written_)
      return idle_timer_->arm(env_.now() + kIdleCheckInterval);
    madvise(out_bytes_, kRingBytes, MADV_REMOVE);
    holds_pages_ = false;
  }

  Env& env_;
  Executor& executor_;
  const os::Socket socket_;
  const os::MemoryMapping mapping_;
  RingControl& out_;
  RingControl& in_;
  std::byte* const out_bytes_;
  std::byte* const in_bytes_;

  std::uint64_t written_ = 0;
  std::uint64_t room_end_ = kRingBytes;  ///< It is known that bytes up to here may be written.
  std::uint64_t consumed_ = 0;
  std::uint64_t readable_end_ = 0;  ///< It is known that bytes up to here have been written.
  std::vector<os::MemoryCopy> copies_;
  bool corrupt_ = false;
  bool peer_closed_ = false;

  Closure handler_;
  bool awaits_bytes_ = false;
  bool awaits_room_ = false;
  int empty_polls_ = 0;
  std::unique_ptr<Watch> polling_;
  std::unique_ptr<Watch> wakeups_;

  bool holds_pages_ = false;
  std::uint64_t written_at_idle_check_ = 0;
  std::unique_ptr<Timer> idle_timer_;
  DeferredWork wake_later_;
};

}  // namespace

Status offerRing(Env& env, Executor& executor, os::Socket socket, std::unique_ptr<Stream>& stream) {
  FileDescriptor file;
  Status status = os::createSharedFile("moonquake-ring", sizeof(RingFile), file);
  if (status.ok()) status = os::sealSharedFile(file, true);
  if (status.ok()) status = os::sendDescriptor(socket.fd(), file.fd());
  return status.ok() ? RingStream::open(env, executor, std::move(socket), file, 0, stream) : status;
}

Status acceptRing(Env& env, Executor& executor, os::Socket socket,
                  std::unique_ptr<Stream>& stream) {
  FileDescriptor file;
  const Status status = os::receiveDescriptor(socket.fd(), file);
  return status.ok() ? RingStream::open(env, executor, std::move(socket), file, 1, stream) : status;
}

}  // namespace moonquake::shm
