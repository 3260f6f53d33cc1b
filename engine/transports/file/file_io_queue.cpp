#include "engine/transports/file/file_io_queue.h"

#include <fmt/core.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

constexpr std::uint64_t kSliceBytes = 1 << 20;
constexpr std::uint64_t kMaxBytesInFlight = 8 << 20;
constexpr std::size_t kMaxSlicesInFlight = 64;
constexpr std::uint64_t kMinSliceCost = 16 << 10;

bool isError(std::int64_t result) { return result < 0 && result != -EINTR && result != -EAGAIN; }

void completeBytes(const Slice& slice, std::uint64_t bytes) {
  slice.attempt->onSliceSent();
  slice.attempt->onSliceCompleted(slice.offset, bytes);
}

TaskFailure failureOf(const Slice& slice, std::int64_t result) {
  const Attempt& attempt = *slice.attempt;
  if (attempt.route.peer->file->removed()) {
    return {FailureReason::kStale, "the file was removed or replaced; open its segment again"};
  }
  if (result > 0 || result == -EINTR || result == -EAGAIN) return {};
  if (result == 0 && !slice.isWrite()) {
    return {FailureReason::kOutOfRange,
            fmt::format("short read: {} bytes were asked for at offset {}, and the file has none "
                        "at offset {}",
                        attempt.length(), attempt.extents()[0].remote, slice.remote())};
  }
  return {FailureReason::kTransport,
          fmt::format("cannot {} at offset {}: {}", slice.isWrite() ? "write" : "read",
                      slice.remote(), errorText(result == 0 ? ENOSPC : static_cast<int>(-result)))};
}

}  // namespace

FileIoQueue::FileIoQueue(const EngineRuntime& runtime, IoRing& ring)
    : runtime_(runtime),
      ring_(ring),
      sync_(
          runtime.env, ring, [this](const Slice& slice) { onSynced(slice); },
          [this](const TaskFailure& cause) {
            for (const Slice& slice : in_flight_) {
              if (slice.isWrite()) slice.attempt->fail(cause);
            }
          }) {}

void FileIoQueue::add(const std::shared_ptr<Attempt>& attempt) {
  // The kernel would read such an offset as negative, and -1 as the file's current position.
  if (attempt->extents()[0].remote + attempt->length() > std::numeric_limits<std::int64_t>::max()) {
    return attempt->fail({FailureReason::kOutOfRange, "no file has an offset so large"});
  }
  waiting_.add(attempt);
}

std::uint64_t FileIoQueue::advance(std::uint64_t budget) {
  if (std::exchange(has_deferred_, false)) waiting_.resumePostponed();
  // Advance the sync first too, or a file that keeps the ring full would never have room for it.
  if (!in_flight_.empty()) sync_.advance();
  std::uint64_t spent = 0;
  while (const Slice* next = waiting_.front()) {
    if (spent >= budget || !ring_.hasRoom() || in_flight_.size() == kMaxSlicesInFlight ||
        bytes_in_flight_ >= kMaxBytesInFlight) {
      break;
    }
    if (overlapsAbandonedWrite(*next)) {
      waiting_.postponeFront();
      has_deferred_ = true;
      continue;
    }
    Slice slice = waiting_.take(kSliceBytes);
    spent += std::max(slice.length, kMinSliceCost);
    start(std::move(slice));
  }
  sync_.advance();
  return spent;
}

bool FileIoQueue::overlapsAbandonedWrite(const Slice& slice) const {
  return std::ranges::any_of(in_flight_, [&slice](const Slice& other) {
    return other.isWrite() && !other.attempt->active() &&
           other.remote() < slice.remote() + slice.length &&
           slice.remote() < other.remote() + other.length;
  });
}

void FileIoQueue::start(Slice slice) {
  Attempt& attempt = *slice.attempt;
  attempt.emitStartEvents(runtime_.reporter, slice.offset, slice.length, IOURING);
  const int fd = attempt.route.peer->file->fd();
  if (!slice.isWrite()) {
    const iovec into{slice.local(), slice.length};
    const ssize_t cached = preadv2(fd, &into, 1, static_cast<off_t>(slice.remote()), RWF_NOWAIT);
    if (cached > 0) return onIoCompleted(std::move(slice), cached);
  }

  const std::shared_ptr<std::byte[]> bytes(new std::byte[slice.length]);
  if (slice.isWrite()) std::memcpy(bytes.get(), slice.local(), slice.length);
  bytes_in_flight_ += slice.length;
  const auto position = in_flight_.insert(in_flight_.end(), slice);
  const auto prepare = [&](io_uring_sqe* sqe) {
    const auto length = static_cast<unsigned>(slice.length);
    if (slice.isWrite()) {
      io_uring_prep_write(sqe, fd, bytes.get(), length, slice.remote());
    } else {
      io_uring_prep_read(sqe, fd, bytes.get(), length, slice.remote());
    }
    // Force the operation onto a kernel worker. On our thread, a read from FUSE would block, and a
    // write beyond RLIMIT_FSIZE would raise a signal.
    io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
  };
  const bool syncs = slice.isWrite() && runtime_.settings.file.sync;
  const std::uint64_t number = syncs ? sync_.beginWrite() : 0;
  ring_.add(prepare, [this, position, bytes, syncs, number](int result) {
    Slice completed = std::move(*position);
    in_flight_.erase(position);
    bytes_in_flight_ -= completed.length;
    sync_.endWrite(number);
    if (completed.attempt->active()) {
      if (!completed.isWrite() && result > 0) std::memcpy(completed.local(), bytes.get(), result);
      onIoCompleted(std::move(completed), result);
    }
    if (syncs && isError(result)) {
      sync_.fail(
          {FailureReason::kTransport,
           "another write to the file failed before this one was synced: " + errorText(-result)});
    }
  });
}

void FileIoQueue::onIoCompleted(Slice slice, std::int64_t result) {
  const std::shared_ptr<Attempt> attempt = slice.attempt;
  if (const TaskFailure failure = failureOf(slice, result)) return attempt->fail(failure);
  const std::uint64_t moved = std::max<std::int64_t>(result, 0);
  if (!slice.isWrite() || !runtime_.settings.file.sync) {
    completeBytes(slice, moved);
  } else if (moved > 0) {
    sync_.add({attempt, slice.offset, moved});
  }
  if (moved == slice.length) return;
  slice.offset += moved;
  slice.length -= moved;
  attempt->onSliceSent();
  waiting_.requeue(std::move(slice));
}

void FileIoQueue::onSynced(const Slice& slice) {
  // The file may have been removed during the sync.
  const TaskFailure failure = failureOf(slice, static_cast<std::int64_t>(slice.length));
  if (failure) return slice.attempt->fail(failure);
  completeBytes(slice, slice.length);
}

void FileIoQueue::failIf(const std::function<bool(const Attempt&)>& condition,
                         const TaskFailure& cause) {
  const auto fail_if_matching = [&](Attempt& attempt) {
    if (condition(attempt)) attempt.fail(cause);
  };
  for (const Slice& slice : in_flight_) fail_if_matching(*slice.attempt);
  sync_.forEachAttempt(fail_if_matching);
  waiting_.visitAndPrune(fail_if_matching);
}

}  // namespace moonquake::file
