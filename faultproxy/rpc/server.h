// The end of an RPC connection that is in the process under test. It receives the harness's calls,
// and any thread may use it to make upcalls.
//
// It runs in third-party programs too, so it starts no thread, raises no signal and preserves
// errno.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "faultproxy/rpc/methods.h"
#include "faultproxy/rpc/socket.h"

namespace moonquake::rpc {

class Server {
 public:
  /// Calls arrive on `main_socket`, and everything is sent there, so the harness receives it in
  /// order. Replies to upcalls have their own socket, since the thread that serves calls may be
  /// waiting for one, or for a lock whose holder is. The caller owns both descriptors.
  Server(int main_socket, int reply_socket)
      : main_socket_(main_socket), reply_socket_(reply_socket) {}

  /// Makes every later upcall fail without taking a lock. A forked child calls this, since one of
  /// its parent's threads may have held the locks.
  void disconnect() { disconnected_ = true; }

  // Only one thread may call these two.
  /// Waits up to `timeout`, and returns whether a call has started to arrive or the input has
  /// ended.
  bool waitForCall(Duration timeout) const {
    return main_socket_.hasUnread() || main_socket_.readable(timeout);
  }
  /// Waits for a call, makes it on whichever of `objects` has that method, and replies. Returns
  /// false once the harness has closed its end.
  template <typename Methods, typename... Objects>
  bool serveCall(Objects&... objects) {
    const std::optional<Frame> call = main_socket_.waitForFrame();
    if (!call) return false;
    std::string result = dispatchCall<Methods>(*call, objects...);
    if (call->id != 0)
      send({.kind = Frame::Kind::kReply, .id = call->id, .body = std::move(result)});
    return true;
  }

  // These make upcalls. The method's class must list it in a MethodTable that is named `Methods`.

  /// Returns false if the harness has gone.
  template <auto Method, typename... Args>
  bool notify(const Args&... args) {
    return send(makeFrame<Method>(Frame::Kind::kNotice, args...));
  }
  /// Works like `notify`, but returns only once the faults that the notice triggers have been
  /// injected, or the harness has gone.
  template <auto Method, typename... Args>
  void notifyAndPause(const Args&... args) {
    sendAndWait(makeFrame<Method>(Frame::Kind::kPausingNotice, args...));
  }
  /// Returns nothing if the harness has gone.
  template <auto Method, typename... Args>
  std::optional<ResultOf<Method>> query(const Args&... args) {
    const auto reply = sendAndWait(makeFrame<Method>(Frame::Kind::kQuery, args...));
    if (!reply) return std::nullopt;
    return decode<ResultOf<Method>>(*reply);
  }

 private:
  bool send(const Frame& frame);
  std::optional<std::string> sendAndWait(Frame frame);

  std::atomic<bool> disconnected_ = false;
  std::atomic<std::uint32_t> last_upcall_id_ = 0;
  std::mutex send_mutex_;
  Socket main_socket_;

  // One of the threads that wait for replies reads the socket for all of them.
  Socket reply_socket_;
  std::mutex reply_mutex_;  ///< It guards the members below.
  std::condition_variable read_finished_;
  bool reading_ = false;
  std::map<std::uint32_t, std::string> replies_;
};

}  // namespace moonquake::rpc
