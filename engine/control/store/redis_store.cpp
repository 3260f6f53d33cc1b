#include "engine/control/store/redis_store.h"

#include <hiredis.h>

#include <algorithm>
#include <array>

#include "engine/util/text/errno_text.h"
#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"

namespace moonquake::store {
namespace {

std::string formatCommand(const std::vector<std::string>& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> lengths;
  for (const std::string& word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  char* bytes = nullptr;
  const auto size =
      redisFormatCommandArgv(&bytes, static_cast<int>(words.size()), words.data(), lengths.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(bytes, redisFreeCommand);
  return {bytes, static_cast<std::size_t>(size)};
}

// Other errors, such as LOADING, BUSY, OOM and READONLY, are transient.
constexpr auto kPermanentErrors = std::to_array<std::string_view>(
    {"NOAUTH", "WRONGPASS", "NOPERM", "WRONGTYPE", "MOVED", "DENIED", "ERR unknown command",
     "ERR AUTH", "ERR DB index", "ERR invalid password", "ERR Client sent AUTH",
     "ERR wrong number of arguments", "ERR SELECT", "ERR value is not an integer",
     "ERR ACL failure", "ERR The user executing", "The user executing"});

/// Strips the script's hash and line number, which Redis 6 puts before the cause.
std::string_view causeOf(std::string_view error) {
  if (!error.starts_with("ERR Error running script")) return error;
  constexpr std::string_view kLocationPrefix = "@user_script:";
  if (const std::size_t at = error.rfind(kLocationPrefix); at != std::string_view::npos) {
    error.remove_prefix(at + kLocationPrefix.size());
  }
  return error.substr(std::min(error.find_first_not_of("0123456789: -"), error.size()));
}

Status statusOfError(std::string_view error) {
  const bool permanent = std::ranges::any_of(
      kPermanentErrors, [&error](std::string_view start) { return error.starts_with(start); });
  // A server that does not know a command echoes its arguments, which may include a password.
  const std::string_view shown = error.substr(0, error.find(", with args"));
  return {permanent ? Status::Code::kInvalidArgument : Status::Code::kUnavailable,
          "it answered " + text::quote(shown)};
}

}  // namespace

class RedisConnection::ReplyParser {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  ReplyParser() {
    if (!reader_) throw std::bad_alloc();
    // No command of ours returns an array, and hiredis would allocate whatever length one claimed.
    functions_ = *reader_->fn;
    functions_.createArray = [](const redisReadTask*, auto) -> void* { return nullptr; };
    reader_->fn = &functions_;
  }

  bool feed(std::span<const std::byte> bytes) {
    buffered_bytes_ += bytes.size();
    return buffered_bytes_ <= kMaxResponseBytes &&
           redisReaderFeed(reader_.get(), reinterpret_cast<const char*>(bytes.data()),
                           bytes.size()) == REDIS_OK;
  }

  /// Returns false for a protocol error. `reply` stays null until a whole reply has arrived.
  bool next(Reply& reply) {
    void* object = nullptr;
    if (redisReaderGetReply(reader_.get(), &object) != REDIS_OK) return false;
    reply.reset(static_cast<redisReply*>(object));
    if (reply) buffered_bytes_ = 0;
    return true;
  }

 private:
  redisReplyObjectFunctions functions_{};
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{redisReaderCreate(),
                                                               redisReaderFree};
  std::size_t buffered_bytes_ = 0;
};

RedisConnection::RedisConnection(const StoreContext& context, ServerUrl server)
    : context_(context),
      server_(std::move(server)),
      timer_(context.executor.makeTimer([this] { checkTimeout(); })),
      resume_(context.executor, [this] { service(); }) {}

RedisConnection::~RedisConnection() = default;

void RedisConnection::call(const std::vector<std::string>& command, ReplyCallback done) {
  if (!stream_) connect();
  queue(command, std::move(done));
}

void RedisConnection::connect() {
  stream_ = context_.executor.connect(server_.address, Purpose::kControl);
  stream_->setHandler([this] { service(); });
  parser_ = std::make_unique<ReplyParser>();
  const auto fail_on_error = [this](const Status& status, const std::string&) {
    if (!status.ok() && stream_) fail(status);
  };
  if (!server_.user.empty() && !server_.password.empty()) {
    queue({"AUTH", server_.user, server_.password}, fail_on_error);
  } else if (!server_.user.empty() || !server_.password.empty()) {
    queue({"AUTH", server_.user + server_.password}, fail_on_error);
  }
  if (server_.path.size() > 1) queue({"SELECT", server_.path.substr(1)}, fail_on_error);
}

void RedisConnection::queue(const std::vector<std::string>& command, ReplyCallback done) {
  const TimePoint deadline = context_.env.now() + context_.settings.control_timeout;
  if (pending_.empty()) timer_->arm(deadline);
  pending_.push_back({deadline, std::move(done)});
  send_buffer_ += formatCommand(command);
  resume_.schedule();
}

int RedisConnection::flush() {
  while (!send_buffer_.empty()) {
    const std::array unsent = {std::as_bytes(std::span(std::as_const(send_buffer_)))};
    const IoResult result = stream_->write(unsent);
    if (result.bytes == 0) return result.error;
    send_buffer_.erase(0, result.bytes);
  }
  return 0;
}

void RedisConnection::service() {
  if (!stream_) return;
  const int write_error = flush();
  std::array<std::byte, 4096> chunk;
  const std::array<std::span<std::byte>, 1> space = {chunk};
  const IoResult result = stream_->read(space);
  if (result.bytes > 0) {
    resume_.schedule();
    if (parser_->feed(std::span(chunk).first(result.bytes)) && dispatchReplies()) return;
    return fail(Status::InvalidArgument("the server does not speak the Redis protocol"));
  }
  if (const int error = write_error != 0 ? write_error : result.error; error != 0) {
    fail(Status::Unavailable(streamErrorText(error)));
  }
}

bool RedisConnection::dispatchReplies() {
  // A callback may close this connection, and even open the next one, whose parser is then empty.
  while (parser_) {
    ReplyParser::Reply reply(nullptr, freeReplyObject);
    if (!parser_->next(reply)) return false;
    if (!reply) break;
    if (pending_.empty()) return false;
    std::string text = reply->str == nullptr ? "" : std::string(reply->str, reply->len);
    if (reply->type == REDIS_REPLY_INTEGER) text = std::to_string(reply->integer);
    const Status status =
        reply->type == REDIS_REPLY_ERROR ? statusOfError(causeOf(text)) : Status();
    // A demoted primary keeps its connections, while its host name moves to the new primary.
    if (!status.ok() && causeOf(text).starts_with("READONLY")) {
      fail(status);
      break;
    }
    const ReplyCallback done = std::move(pending_.front().done);
    pending_.pop_front();
    done(status, text);
  }
  return true;
}

void RedisConnection::checkTimeout() {
  service();  // If it was this process that stalled, the reply is already waiting to be read.
  if (pending_.empty()) return;
  const TimePoint deadline = pending_.front().deadline;
  if (context_.env.now() < deadline) return timer_->arm(deadline);
  fail(Status::Timeout("no answer in " + text::formatDuration(context_.settings.control_timeout)));
}

void RedisConnection::fail(const Status& why) {
  stream_.reset();
  parser_.reset();
  send_buffer_.clear();
  if (pending_.empty() && on_disconnect_) on_disconnect_();
  for (const PendingCall& call : std::exchange(pending_, {})) call.done(why, {});
}

namespace {

class RedisStore final : public MetadataStore {
 public:
  RedisStore(const StoreContext& context, const ServerUrl& server)
      : authority_(server.authority),
        host_(server.address.host),
        ttl_(std::chrono::ceil<std::chrono::milliseconds>(context.settings.store.ttl)),
        connection_(context, server) {}

  std::string displayName() const override { return "the Redis store at " + authority_; }
  std::string serverHost() const override { return host_; }

  // GETRANGE bounds the reply, so that a huge value under one name cannot delay other lookups.
  void get(const std::string& key, GetCallback done) override {
    connection_.call({"GETRANGE", key, "0", std::to_string(kMaxValueBytes)},
                     [done = std::move(done)](const Status& status, const std::string& reply) {
                       done(status, reply.empty() ? OptionalValue() : reply);
                     });
  }

  void put(const std::string& key, const OptionalValue& expected, const std::string& value,
           PutCallback done) override {
    connection_.call(
        {"EVAL", std::string(kRedisCompareAndSwap), "1", key, std::to_string(kMaxValueBytes),
         expected.value_or(""), value, std::to_string(ttl_.count())},
        [done = std::move(done)](const Status& status, const std::string& reply) {
          done(status, reply == "1");
        });
  }

  void remove(const std::string& key, const std::string& value, Closure done) override {
    put(key, value, "", [done = std::move(done)](const Status&, bool) { done(); });
  }

  void onDisconnect(Closure handler) override { connection_.onDisconnect(std::move(handler)); }

 private:
  const std::string authority_;
  const std::string host_;
  const std::chrono::milliseconds ttl_;
  RedisConnection connection_;
};

}  // namespace

Status makeRedisStore(const StoreContext& context, std::unique_ptr<MetadataStore>& store) {
  std::vector<ServerUrl> servers;
  if (Status status = parseServers(context.settings.store, servers); !status.ok()) return status;
  store = std::make_unique<RedisStore>(context, servers.front());
  return {};
}

}  // namespace moonquake::store
