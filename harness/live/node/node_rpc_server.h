// A node's end of its channel. Any thread may tell and ask.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "engine/util/mutex.h"
#include "harness/live/protocol/node_upcall_handler.h"
#include "harness/live/protocol/rpc_socket.h"

namespace moonquake::live {

class Uplink {
 public:
  /// Calls come on `main`, and all that is sent goes there, so the harness hears it in order.
  /// Answers have a socket and a thread of their own, since the thread that takes calls may be
  /// waiting for one, or for a lock whose holder does. That thread never ends, nor may this.
  Uplink(int main, int answers);

  /// For one thread. None when the harness has no more.
  std::optional<Frame> nextCall() { return main_.await(); }
  void reply(const Frame& call, std::string result);

  template <auto Method, typename... Args>
  void tell(const Args&... args) {
    send(ListenerMethods::frame<Method>(Frame::Kind::kNews, args...));
  }
  /// Tells, and returns once the faults that the news sets off have struck.
  template <auto Method, typename... Args>
  void tellAndHold(const Args&... args) {
    await(ListenerMethods::frame<Method>(Frame::Kind::kHold, args...));
  }
  template <auto Method, typename... Args>
  ResultOf<Method> ask(const Args&... args) {
    return decode<ResultOf<Method>>(
        await(ListenerMethods::frame<Method>(Frame::Kind::kQuestion, args...)));
  }

 private:
  void send(const Frame& frame);
  std::string await(Frame frame);
  void handOut(Frame answer);

  Mutex send_mutex_;
  Channel main_;
  Mutex mutex_;
  std::uint32_t questions_ GUARDED_BY(mutex_) = 0;
  std::map<std::uint32_t, std::function<void(std::string)>> waiting_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::live
