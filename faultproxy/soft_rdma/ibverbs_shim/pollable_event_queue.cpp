#include "faultproxy/soft_rdma/ibverbs_shim/pollable_event_queue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>

#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

/// For a program that never reads its events. The oldest go first.
constexpr std::size_t kMaxUnread = 1 << 18;
/// For another thread to finish with an event.
constexpr auto kAcknowledgementWait = std::chrono::seconds(2);

}  // namespace

// Sockets, since only they can be waited on as by `read` without taking what is there.
bool EventQueue::open() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  reader_ = soft::OwnedFd(ends[0]);
  writer_ = soft::OwnedFd(ends[1]);
  return true;
}

void EventQueue::close() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
  writer_ = soft::OwnedFd();
  reader_ = soft::OwnedFd();
}

bool EventQueue::empty() {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

bool EventQueue::blocks() const { return (fcntl(fd(), F_GETFL) & O_NONBLOCK) == 0; }

/// The socket holds one byte while there are entries. Each new one is an edge, for epoll's sake.
void EventQueue::ring(bool was_readable) {
  char byte = 0;
  if (!entries_.empty()) send(writer_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (was_readable) recv(fd(), &byte, 1, MSG_DONTWAIT);
}

void EventQueue::push(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  const bool was_readable = !entries_.empty();
  if (entries_.size() == kMaxUnread) entries_.pop_front();
  entries_.push_back(entry);
  ring(was_readable);
}

int EventQueue::take(Entry& entry) {
  std::unique_lock lock(mutex_);
  while (entries_.empty()) {
    const int socket = fd();
    lock.unlock();
    char byte = 0;
    if (const ssize_t got = recv(socket, &byte, 1, MSG_PEEK); got <= 0)
      return got < 0 ? errno : EIO;
    lock.lock();
  }
  entry = entries_.front();
  entries_.pop_front();
  if (entries_.empty()) ring(true);
  if (entry.about != nullptr) ++unacknowledged_[entry.about];
  return entry.error;
}

void EventQueue::acknowledge(Object& about, unsigned count) {
  const std::lock_guard lock(mutex_);
  const auto owed = unacknowledged_.find(&about);
  if (owed == unacknowledged_.end()) return;
  if (owed->second > count) {
    owed->second -= count;
    return;
  }
  unacknowledged_.erase(owed);
  acknowledged_.notify_all();
}

void EventQueue::forget(Object& about) {
  std::unique_lock lock(mutex_);
  const auto names_it = [&](const Entry& entry) { return entry.about == &about; };
  if (std::erase_if(entries_, names_it) > 0 && entries_.empty()) ring(true);
  const auto settled = [&] { return !unacknowledged_.contains(&about); };
  if (acknowledged_.wait_for(lock, kAcknowledgementWait, settled)) return;
  unacknowledged_.erase(&about);
  lock.unlock();
  about.library().misuse(
      fmt::format("{} was destroyed with events unacknowledged; libibverbs would wait for ever",
                  countOf(1, about.kind)));
}

}  // namespace moonquake::standin
