// A node's end of its RPC sockets. It receives the harness's calls, and any thread may use it to
// make upcalls.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "engine/util/mutex.h"
#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/live/protocol/rpc_socket.h"

namespace moonquake::live {

class NodeRpcServer {
 public:
  /// Calls arrive on `main_socket`, and everything is sent there, so the harness receives it in
  /// order. Replies to upcalls have their own socket and thread, since the thread that serves calls
  /// may be waiting for one, or for a lock whose holder is. The reply thread never ends, so this
  /// object must not be destroyed.
  NodeRpcServer(int main_socket, int reply_socket);

  /// Only one thread may call this. Returns nothing once the harness has closed its end.
  std::optional<RpcFrame> nextCall() { return main_socket_.waitForFrame(); }
  void reply(const RpcFrame& call, std::string result);

  template <auto Method, typename... Args>
  void notify(const Args&... args) {
    send(UpcallRpcMethods::makeFrame<Method>(RpcFrame::Kind::kNotice, args...));
  }
  /// Works like `notify`, but returns only once the faults that the notice triggers have been
  /// injected.
  template <auto Method, typename... Args>
  void notifyAndPause(const Args&... args) {
    sendAndWait(UpcallRpcMethods::makeFrame<Method>(RpcFrame::Kind::kPausingNotice, args...));
  }
  template <auto Method, typename... Args>
  ResultOf<Method> query(const Args&... args) {
    return decode<ResultOf<Method>>(
        sendAndWait(UpcallRpcMethods::makeFrame<Method>(RpcFrame::Kind::kQuery, args...)));
  }

 private:
  void send(const RpcFrame& frame);
  std::string sendAndWait(RpcFrame frame);
  void deliverReply(RpcFrame query_reply);

  Mutex send_mutex_;
  RpcSocket main_socket_;
  Mutex mutex_;
  std::uint32_t last_query_id_ GUARDED_BY(mutex_) = 0;
  std::map<std::uint32_t, std::function<void(std::string)>> waiters_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::live
