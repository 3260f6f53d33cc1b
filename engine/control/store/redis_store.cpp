#include "engine/control/store/redis_store.h"

#include "engine/control/store/redis_connection.h"

namespace moonquake::store {
namespace {

class RedisStore final : public Store {
 public:
  RedisStore(const Context& context, const Server& server)
      : authority_(server.authority),
        ttl_(std::chrono::ceil<std::chrono::milliseconds>(context.settings.store.ttl)),
        connection_(context, server) {}

  std::string title() const override { return "the Redis store at " + authority_; }

  // By range, so that a huge value under one name cannot hold up the answers about others.
  void get(const std::string& key, OnValue done) override {
    connection_.call({"GETRANGE", key, "0", std::to_string(kMaxValueBytes)},
                     [done = std::move(done)](const Status& status, const std::string& reply) {
                       done(status, reply.empty() ? Value() : reply);
                     });
  }

  void put(const std::string& key, const Value& seen, const std::string& value,
           OnWritten done) override {
    connection_.call({"EVAL", std::string(kRedisSwap), "1", key, std::to_string(kMaxValueBytes),
                      seen.value_or(""), value, std::to_string(ttl_.count())},
                     [done = std::move(done)](const Status& status, const std::string& reply) {
                       done(status, reply == "1");
                     });
  }

  void remove(const std::string& key, const std::string& value, Closure done) override {
    put(key, value, "", [done = std::move(done)](const Status&, bool) { done(); });
  }

  void onHangUp(Closure handler) override { connection_.onHangUp(std::move(handler)); }

 private:
  const std::string authority_;
  const std::chrono::milliseconds ttl_;
  RedisConnection connection_;
};

}  // namespace

std::unique_ptr<Store> makeRedisStore(const Context& context, const Server& server) {
  return std::make_unique<RedisStore>(context, server);
}

}  // namespace moonquake::store
