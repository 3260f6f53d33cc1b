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
constexpr std::size_t kMaxFlights = 64;
constexpr std::uint64_t kLeastCost = 16 << 10;

bool isError(std::int64_t result) { return result < 0 && result != -EINTR && result != -EAGAIN; }

void land(Job& job, std::uint64_t bytes) {
  job.sliceSent();
  job.sliceLanded(bytes);
}

Failure failureOf(const Slice& slice, std::int64_t result) {
  const Job& job = *slice.job;
  if (job.route.peer->file->removed()) {
    return {FailureReason::kStale, "the file was removed or replaced; open its segment again"};
  }
  if (result > 0 || result == -EINTR || result == -EAGAIN) return {};
  if (result == 0 && !slice.writes()) {
    return {FailureReason::kOutOfRange,
            fmt::format("short read: {} bytes were asked for at offset {}, and the file has none "
                        "at offset {}",
                        job.length, job.remote, slice.remote())};
  }
  return {FailureReason::kTransport,
          fmt::format("cannot {} at offset {}: {}", slice.writes() ? "write" : "read",
                      slice.remote(), errorText(result == 0 ? ENOSPC : static_cast<int>(-result)))};
}

}  // namespace

FileQueue::FileQueue(const Runtime& runtime, Ring& ring)
    : runtime_(runtime),
      ring_(ring),
      sync_(
          runtime.env, ring, [this](const Slice& slice) { onSynced(slice); },
          [this](const Failure& cause) {
            for (const Slice& slice : flights_) {
              if (slice.writes()) slice.job->doom(cause);
            }
          }) {}

void FileQueue::add(const std::shared_ptr<Job>& job) {
  // The kernel would take such an offset for a negative one, and -1 for the file's own position.
  if (job->remote + job->length > std::numeric_limits<std::int64_t>::max()) {
    return job->doom({FailureReason::kOutOfRange, "no file has an offset so large"});
  }
  waiting_.add(job);
}

std::uint64_t FileQueue::advance(std::uint64_t budget) {
  if (std::exchange(held_up_, false)) waiting_.takeBack();
  // Before as well, or a file that keeps the ring full would never find room for its sync.
  if (!flights_.empty()) sync_.advance();
  std::uint64_t spent = 0;
  while (const Slice* next = waiting_.front()) {
    if (spent >= budget || !ring_.hasRoom() || flights_.size() == kMaxFlights ||
        bytes_in_flight_ >= kMaxBytesInFlight) {
      break;
    }
    if (overlapsAbandonedWrite(*next)) {
      waiting_.setAside();
      held_up_ = true;
      continue;
    }
    Slice slice = waiting_.take(kSliceBytes);
    spent += std::max(slice.length, kLeastCost);
    start(std::move(slice));
  }
  sync_.advance();
  return spent;
}

bool FileQueue::overlapsAbandonedWrite(const Slice& slice) const {
  return std::ranges::any_of(flights_, [&slice](const Slice& other) {
    return other.writes() && !other.job->wanted() &&
           other.remote() < slice.remote() + slice.length &&
           slice.remote() < other.remote() + other.length;
  });
}

void FileQueue::start(Slice slice) {
  Job& job = *slice.job;
  if (job.sliceSent()) {
    runtime_.reporter.emit(job.route.startEvent(IOURING));
  }
  job.sliceReturned();
  const int fd = job.route.peer->file->fd();
  if (!slice.writes()) {
    const iovec into{slice.local(), slice.length};
    const ssize_t cached = preadv2(fd, &into, 1, static_cast<off_t>(slice.remote()), RWF_NOWAIT);
    if (cached > 0) return settle(std::move(slice), cached);
  }

  const std::shared_ptr<std::byte[]> bytes(new std::byte[slice.length]);
  if (slice.writes()) std::memcpy(bytes.get(), slice.local(), slice.length);
  bytes_in_flight_ += slice.length;
  const auto flight = flights_.insert(flights_.end(), slice);
  const auto prepare = [&](io_uring_sqe* entry) {
    const auto length = static_cast<unsigned>(slice.length);
    if (slice.writes()) {
      io_uring_prep_write(entry, fd, bytes.get(), length, slice.remote());
    } else {
      io_uring_prep_read(entry, fd, bytes.get(), length, slice.remote());
    }
    // On the kernel's own thread. On ours, a read of FUSE would block, and a write past the limit
    // on a file's size would raise a signal.
    io_uring_sqe_set_flags(entry, IOSQE_ASYNC);
  };
  const bool syncs = slice.writes() && runtime_.settings.file.sync;
  const std::uint64_t number = syncs ? sync_.beginWrite() : 0;
  ring_.add(prepare, [this, flight, bytes, syncs, number](int result) {
    Slice landed = std::move(*flight);
    flights_.erase(flight);
    bytes_in_flight_ -= landed.length;
    sync_.endWrite(number);
    if (landed.job->wanted()) {
      if (!landed.writes() && result > 0) std::memcpy(landed.local(), bytes.get(), result);
      settle(std::move(landed), result);
    }
    if (syncs && isError(result)) {
      sync_.fail(
          {FailureReason::kTransport,
           "another write to the file failed before this one was synced: " + errorText(-result)});
    }
  });
}

void FileQueue::settle(Slice slice, std::int64_t result) {
  const std::shared_ptr<Job> job = slice.job;
  if (const Failure failure = failureOf(slice, result)) return job->doom(failure);
  const std::uint64_t moved = std::max<std::int64_t>(result, 0);
  if (!slice.writes() || !runtime_.settings.file.sync) {
    land(*job, moved);
  } else if (moved > 0) {
    sync_.add({job, slice.offset, moved});
  }
  if (moved == slice.length) return;
  slice.offset += moved;
  slice.length -= moved;
  job->sliceSent();
  waiting_.giveBack(std::move(slice));
}

void FileQueue::onSynced(const Slice& slice) {
  // The file may have been removed during the sync.
  const Failure failure = failureOf(slice, static_cast<std::int64_t>(slice.length));
  if (failure) return slice.job->doom(failure);
  land(*slice.job, slice.length);
}

void FileQueue::doomIf(const std::function<bool(const Job&)>& test, const Failure& cause) {
  const auto judge = [&](Job& job) {
    if (test(job)) job.doom(cause);
  };
  for (const Slice& slice : flights_) judge(*slice.job);
  sync_.forEachJob(judge);
  waiting_.review(judge);
}

}  // namespace moonquake::file
