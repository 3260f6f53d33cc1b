#include "faultproxy/soft_rdma/ibverbs_shim/pollable_event_queue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>

#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::shim {
namespace {

/// Bounds the queue of a program that never reads its events. The oldest are dropped first.
constexpr std::size_t kMaxUnread = 1 << 18;
/// How long a destroy waits for another thread to acknowledge an event.
constexpr auto kEventAckTimeout = std::chrono::seconds(2);

}  // namespace

// This uses sockets, since only they allow a wait that behaves like `read` and consumes nothing.
bool PollableEventQueue::open() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  reader_ = FileDescriptor(ends[0]);
  writer_ = FileDescriptor(ends[1]);
  return true;
}

void PollableEventQueue::close() {
  const std::lock_guard lock(mutex_);
  events_.clear();
  writer_ = FileDescriptor();
  reader_ = FileDescriptor();
}

bool PollableEventQueue::empty() {
  const std::lock_guard lock(mutex_);
  return events_.empty();
}

bool PollableEventQueue::isBlocking() const { return (fcntl(fd(), F_GETFL) & O_NONBLOCK) == 0; }

/// The socket holds one byte while there are events. Each new event makes an edge, for
/// edge-triggered epoll.
void PollableEventQueue::updateReadiness(bool was_readable) {
  char byte = 0;
  if (!events_.empty()) send(writer_.fd(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (was_readable) recv(fd(), &byte, 1, MSG_DONTWAIT);
}

void PollableEventQueue::push(const QueuedEvent& queued) {
  const std::lock_guard lock(mutex_);
  const bool was_readable = !events_.empty();
  if (events_.size() == kMaxUnread) events_.pop_front();
  events_.push_back(queued);
  updateReadiness(was_readable);
}

int PollableEventQueue::take(QueuedEvent& queued) {
  std::unique_lock lock(mutex_);
  while (events_.empty()) {
    const int socket = fd();
    lock.unlock();
    char byte = 0;
    if (const ssize_t got = recv(socket, &byte, 1, MSG_PEEK); got <= 0)
      return got < 0 ? errno : EIO;
    lock.lock();
  }
  queued = events_.front();
  events_.pop_front();
  if (events_.empty()) updateReadiness(true);
  if (queued.object != nullptr) ++unacknowledged_[queued.object];
  return queued.error;
}

void PollableEventQueue::acknowledge(ShimObject& object, unsigned count) {
  const std::lock_guard lock(mutex_);
  const auto unacked = unacknowledged_.find(&object);
  if (unacked == unacknowledged_.end()) return;
  if (unacked->second > count) {
    unacked->second -= count;
    return;
  }
  unacknowledged_.erase(unacked);
  acknowledged_.notify_all();
}

void PollableEventQueue::dropEventsFor(ShimObject& object) {
  std::unique_lock lock(mutex_);
  const auto is_for_object = [&](const QueuedEvent& queued) { return queued.object == &object; };
  if (std::erase_if(events_, is_for_object) > 0 && events_.empty()) updateReadiness(true);
  const auto all_acked = [&] { return !unacknowledged_.contains(&object); };
  if (acknowledged_.wait_for(lock, kEventAckTimeout, all_acked)) return;
  unacknowledged_.erase(&object);
  lock.unlock();
  object.runtime().reportMisuse(
      fmt::format("{} was destroyed with events unacknowledged; libibverbs would wait for ever",
                  formatCount(1, object.kind)));
}

}  // namespace moonquake::shim
