#include "engine/transports/file/group_fsync.h"

#include <utility>

#include "engine/util/text/errno_text.h"

namespace moonquake::file {
namespace {

// A group waits for the writes that are still in the kernel, but under a steady flow no longer.
constexpr Duration kLongestGathering = std::chrono::milliseconds(10);

}  // namespace

std::uint64_t GroupSync::beginWrite() {
  writing_.insert(writing_.end(), ++writes_begun_);
  return writes_begun_;
}

void GroupSync::fail(const Failure& cause) {
  forEachJob([&cause](Job& job) { job.doom(cause); });
  on_error_(cause);
}

void GroupSync::forEachJob(const std::function<void(Job&)>& visit) const {
  for (const auto* writes : {&synced_, &group_, &unsynced_}) {
    for (const Write& write : *writes) visit(*write.slice.job);
  }
}

void GroupSync::advance() {
  for (; !synced_.empty(); synced_.pop_front()) {
    Write& write = synced_.front();
    if (!write.slice.job->wanted()) continue;
    if (!writing_.empty() && *writing_.begin() <= write.last_concurrent) break;
    on_synced_(std::move(write.slice));
  }
  while (!unsynced_.empty() && !unsynced_.front().slice.job->wanted()) unsynced_.pop_front();
  if (syncing_ || unsynced_.empty() || !ring_.hasRoom()) return;
  if (writing_.empty() || env_.now() - unsynced_.front().written_at >= kLongestGathering) start();
}

void GroupSync::start() {
  const std::shared_ptr<const OpenFile> file = unsynced_.front().slice.job->route.peer->file;
  for (auto next = unsynced_.begin(); next != unsynced_.end();) {
    const auto write = next++;
    if (write->slice.job->route.peer->file == file) group_.splice(group_.end(), unsynced_, write);
  }
  syncing_ = true;
  ring_.add(
      [&file](io_uring_sqe* entry) {
        io_uring_prep_fsync(entry, file->fd(), IORING_FSYNC_DATASYNC);
      },
      [this](int result) { onSynced(result); });
}

void GroupSync::onSynced(int result) {
  syncing_ = false;
  // Even an interrupted sync may have taken an error, so none is tried again.
  if (result < 0) fail({FailureReason::kTransport, "cannot sync the file: " + errorText(-result)});
  for (Write& write : group_) write.last_concurrent = writes_begun_;
  synced_.splice(synced_.end(), group_);
}

}  // namespace moonquake::file
