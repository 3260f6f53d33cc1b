#include "faultproxy/rpc/server.h"

#include <pthread.h>

#include <cerrno>
#include <utility>

namespace moonquake::rpc {
namespace {

/// Hides an upcall's system calls from the program: they change no errno, and are not cancellation
/// points. A thread that was cancelled while it read the socket would block all the others.
class UpcallScope {
 public:
  UpcallScope() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state_); }
  ~UpcallScope() {
    pthread_setcancelstate(saved_cancel_state_, nullptr);
    errno = saved_errno_;
  }

 private:
  int saved_errno_ = errno;
  int saved_cancel_state_ = 0;
};

}  // namespace

bool Server::send(const Frame& frame) {
  if (disconnected_) return false;
  const UpcallScope scope;
  const std::lock_guard lock(send_mutex_);
  return main_socket_.send(frame);
}

std::optional<std::string> Server::sendAndWait(Frame frame) {
  frame.id = ++last_upcall_id_;
  if (!send(frame)) return std::nullopt;

  const UpcallScope scope;
  std::unique_lock lock(reply_mutex_);
  for (;;) {
    read_finished_.wait(lock, [&] { return !reading_ || replies_.contains(frame.id); });
    if (auto reply = replies_.extract(frame.id)) return std::move(reply.mapped());
    if (disconnected_) return std::nullopt;

    reading_ = true;
    lock.unlock();
    std::optional<Frame> reply = reply_socket_.waitForFrame();
    lock.lock();
    reading_ = false;
    if (reply) {
      replies_[reply->id] = std::move(reply->body);
    } else {
      disconnect();
    }
    read_finished_.notify_all();
  }
}

}  // namespace moonquake::rpc
