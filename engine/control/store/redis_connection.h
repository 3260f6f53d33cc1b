#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"
#include "engine/util/deferred_work.h"

namespace moonquake::store {

/// Commands to one Redis server. hiredis writes and reads the protocol, and the bytes go over a
/// Stream, so this never blocks and it runs in the simulator. It connects when it has something to
/// say. Callbacks and errors are as a Store's.
class RedisConnection {
 public:
  /// A reply is a string or a number, as text.
  using OnReply = std::function<void(const Status&, const std::string& reply)>;

  RedisConnection(const Context& context, Server server);
  ~RedisConnection();

  void call(const std::vector<std::string>& command, OnReply done);
  /// Runs when the connection ends with no call under way.
  void onHangUp(Closure handler) { on_hang_up_ = std::move(handler); }

 private:
  class Reader;
  struct Call {
    TimePoint deadline;
    OnReply done;
  };

  void connect();
  void queue(const std::vector<std::string>& command, OnReply done);
  void service();
  /// Returns an errno or 0.
  int flush();
  /// False if the server sent garbage.
  bool deliver();
  void checkDeadline();
  void fail(const Status& why);

  const Context context_;
  const Server server_;
  Closure on_hang_up_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Reader> reader_;
  std::string outbox_;
  std::deque<Call> unanswered_;
  std::unique_ptr<Timer> timer_;
  Deferred resume_;
};

}  // namespace moonquake::store
