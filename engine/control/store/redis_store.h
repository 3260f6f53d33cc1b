#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"
#include "engine/util/deferred_work.h"

namespace moonquake::store {

/// A connection to one Redis server. hiredis only encodes and parses the protocol, and the bytes go
/// over a Stream, so this never blocks and it runs in the simulator. It connects on demand.
/// Callbacks and errors follow the rules of MetadataStore.
class RedisConnection {
 public:
  /// A reply is a string, or an integer converted to text.
  using ReplyCallback = std::function<void(const Status&, const std::string& reply)>;

  RedisConnection(const StoreContext& context, ServerUrl server);
  ~RedisConnection();

  void call(const std::vector<std::string>& command, ReplyCallback done);
  /// The handler runs when the connection closes while no call is pending.
  void onDisconnect(Closure handler) { on_disconnect_ = std::move(handler); }

 private:
  class ReplyParser;
  struct PendingCall {
    TimePoint deadline;
    ReplyCallback done;
  };

  void connect();
  void queue(const std::vector<std::string>& command, ReplyCallback done);
  void service();
  /// Returns an errno or 0.
  int flush();
  /// Returns false if the server's reply violates the protocol.
  bool dispatchReplies();
  void checkTimeout();
  void fail(const Status& why);

  const StoreContext context_;
  const ServerUrl server_;
  Closure on_disconnect_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<ReplyParser> parser_;
  std::string send_buffer_;
  std::deque<PendingCall> pending_;
  std::unique_ptr<Timer> timer_;
  DeferredWork resume_;
};

/// A Lua script. Its arguments are the index of the last byte to compare, the expected value, the
/// new value, and the TTL in milliseconds. An empty string stands for an absent value.
inline constexpr std::string_view kRedisCompareAndSwap =
    "if redis.call('GETRANGE', KEYS[1], 0, ARGV[1]) ~= ARGV[2] then return 0 end "
    "if ARGV[3] == '' then redis.call('DEL', KEYS[1]) "
    "else redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4]) end "
    "return 1";

}  // namespace moonquake::store
