#include "engine/transports/file/group_fsync.h"

#include <utility>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

// A sync waits for the writes that are still in the kernel, but under steady load for no longer
// than this.
constexpr Duration kMaxGroupDelay = std::chrono::milliseconds(10);

}  // namespace

std::uint64_t GroupFsync::beginWrite() {
  writing_.insert(writing_.end(), ++writes_begun_);
  return writes_begun_;
}

void GroupFsync::fail(const TaskFailure& cause) {
  forEachAttempt([&cause](Attempt& attempt) { attempt.fail(cause); });
  on_error_(cause);
}

void GroupFsync::forEachAttempt(const std::function<void(Attempt&)>& visit) const {
  for (const auto* writes : {&synced_, &group_, &unsynced_}) {
    for (const WriteAwaitingFsync& write : *writes) visit(*write.slice.attempt);
  }
}

void GroupFsync::advance() {
  for (; !synced_.empty(); synced_.pop_front()) {
    WriteAwaitingFsync& write = synced_.front();
    if (!write.slice.attempt->active()) continue;
    if (!writing_.empty() && *writing_.begin() <= write.last_concurrent) break;
    on_synced_(std::move(write.slice));
  }
  while (!unsynced_.empty() && !unsynced_.front().slice.attempt->active()) unsynced_.pop_front();
  if (syncing_ || unsynced_.empty() || !ring_.hasRoom()) return;
  if (writing_.empty() || env_.now() - unsynced_.front().written_at >= kMaxGroupDelay) start();
}

void GroupFsync::start() {
  const std::shared_ptr<const OpenFile> file = unsynced_.front().slice.attempt->route.peer->file;
  for (auto next = unsynced_.begin(); next != unsynced_.end();) {
    const auto write = next++;
    if (write->slice.attempt->route.peer->file == file)
      group_.splice(group_.end(), unsynced_, write);
  }
  syncing_ = true;
  ring_.add(
      [&file](io_uring_sqe* sqe) { io_uring_prep_fsync(sqe, file->fd(), IORING_FSYNC_DATASYNC); },
      [this](int result) { onSynced(result); });
}

void GroupFsync::onSynced(int result) {
  syncing_ = false;
  // Even an interrupted sync may have consumed an error, so a sync is never retried.
  if (result < 0) fail({FailureReason::kTransport, "cannot sync the file: " + errorText(-result)});
  for (WriteAwaitingFsync& write : group_) write.last_concurrent = writes_begun_;
  synced_.splice(synced_.end(), group_);
}

}  // namespace moonquake::file
