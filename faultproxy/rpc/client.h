// The harness's end of an RPC connection. It matches replies to calls and handles upcalls, while
// its owner does the waiting, sending and receiving. It is not thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "faultproxy/rpc/socket.h"

namespace moonquake::rpc {

class Client {
 public:
  /// Makes an upcall, as `dispatchCall` does.
  using Dispatch = std::function<std::string(const Frame& upcall)>;
  using Send = std::function<void(const Frame& frame)>;

  /// `send` must write a kUpcallReply to the server's reply socket, and a call to its main socket.
  Client(Dispatch dispatch, Send send) : dispatch_(std::move(dispatch)), send_(std::move(send)) {}

  /// Sends a call. From now on, replies to earlier calls are dropped.
  void startCall(Frame call) {
    if (++awaited_id_ == 0) ++awaited_id_;
    call.id = awaited_id_;
    reply_.reset();
    send_(call);
  }
  /// Returns the last call's encoded result, once `handle` has been given it.
  std::optional<std::string> takeReply() { return std::exchange(reply_, std::nullopt); }

  /// Takes a reply or an upcall.
  void handle(Frame frame) {
    if (frame.kind == Frame::Kind::kReply) {
      if (frame.id == awaited_id_) reply_ = std::move(frame.body);
      return;
    }
    std::string result = dispatch_(frame);
    if (frame.kind == Frame::Kind::kPausingNotice) paused_ids_.push_back(frame.id);
    if (frame.kind == Frame::Kind::kQuery)
      send_({.kind = Frame::Kind::kUpcallReply, .id = frame.id, .body = std::move(result)});
  }

  /// Resumes the threads whose pausing notices have been handled.
  void resumePausedThreads() {
    for (const std::uint32_t id : std::exchange(paused_ids_, {}))
      send_({.kind = Frame::Kind::kUpcallReply, .id = id});
  }
  /// Call this when the process has ended, since its successor reuses the ids of its upcalls.
  void forgetPausedThreads() { paused_ids_.clear(); }

 private:
  Dispatch dispatch_;
  Send send_;
  std::uint32_t awaited_id_ = 0;
  std::optional<std::string> reply_;
  std::vector<std::uint32_t> paused_ids_;
};

}  // namespace moonquake::rpc
