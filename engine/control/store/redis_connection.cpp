#include "engine/control/store/redis_connection.h"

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

// Others, such as LOADING, BUSY, OOM and READONLY, pass.
constexpr auto kLastingErrors = std::to_array<std::string_view>(
    {"NOAUTH", "WRONGPASS", "NOPERM", "WRONGTYPE", "MOVED", "DENIED", "ERR unknown command",
     "ERR AUTH", "ERR DB index", "ERR invalid password", "ERR Client sent AUTH",
     "ERR wrong number of arguments", "ERR SELECT", "ERR value is not an integer",
     "ERR ACL failure", "ERR The user executing", "The user executing"});

/// Redis 6 puts a script's hash and line before the cause.
std::string_view causeOf(std::string_view error) {
  if (!error.starts_with("ERR Error running script")) return error;
  constexpr std::string_view kPlace = "@user_script:";
  if (const std::size_t at = error.rfind(kPlace); at != std::string_view::npos) {
    error.remove_prefix(at + kPlace.size());
  }
  return error.substr(std::min(error.find_first_not_of("0123456789: -"), error.size()));
}

Status statusOfError(std::string_view error) {
  const bool lasts = std::ranges::any_of(
      kLastingErrors, [&error](std::string_view start) { return error.starts_with(start); });
  // A server that does not know a command repeats its arguments, which may be a password.
  const std::string_view shown = error.substr(0, error.find(", with args"));
  return {lasts ? Status::Code::kInvalidArgument : Status::Code::kUnavailable,
          "it answered " + text::quote(shown)};
}

}  // namespace

class RedisConnection::Reader {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  Reader() {
    if (!reader_) throw std::bad_alloc();
    // We ask for no list, and hiredis would allocate whatever length one claimed.
    functions_ = *reader_->fn;
    functions_.createArray = [](const redisReadTask*, auto) -> void* { return nullptr; };
    reader_->fn = &functions_;
  }

  bool feed(std::span<const std::byte> bytes) {
    unanswered_bytes_ += bytes.size();
    return unanswered_bytes_ <= kMaxAnswerBytes &&
           redisReaderFeed(reader_.get(), reinterpret_cast<const char*>(bytes.data()),
                           bytes.size()) == REDIS_OK;
  }

  /// False for garbage. `reply` stays null until a whole one has come.
  bool next(Reply& reply) {
    void* object = nullptr;
    if (redisReaderGetReply(reader_.get(), &object) != REDIS_OK) return false;
    reply.reset(static_cast<redisReply*>(object));
    if (reply) unanswered_bytes_ = 0;
    return true;
  }

 private:
  redisReplyObjectFunctions functions_{};
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{redisReaderCreate(),
                                                               redisReaderFree};
  std::size_t unanswered_bytes_ = 0;
};

RedisConnection::RedisConnection(const Context& context, Server server)
    : context_(context),
      server_(std::move(server)),
      timer_(context.executor.makeTimer([this] { checkDeadline(); })),
      resume_(context.executor, [this] { service(); }) {}

RedisConnection::~RedisConnection() = default;

void RedisConnection::call(const std::vector<std::string>& command, OnReply done) {
  if (!stream_) connect();
  queue(command, std::move(done));
}

void RedisConnection::connect() {
  stream_ = context_.executor.connect(server_.address, Purpose::kControl);
  stream_->setHandler([this] { service(); });
  reader_ = std::make_unique<Reader>();
  const auto insist = [this](const Status& status, const std::string&) {
    if (!status.ok() && stream_) fail(status);
  };
  if (!server_.user.empty() && !server_.password.empty()) {
    queue({"AUTH", server_.user, server_.password}, insist);
  } else if (!server_.user.empty() || !server_.password.empty()) {
    queue({"AUTH", server_.user + server_.password}, insist);
  }
  if (server_.path.size() > 1) queue({"SELECT", server_.path.substr(1)}, insist);
}

void RedisConnection::queue(const std::vector<std::string>& command, OnReply done) {
  const TimePoint deadline = context_.env.now() + context_.settings.control_timeout;
  if (unanswered_.empty()) timer_->arm(deadline);
  unanswered_.push_back({deadline, std::move(done)});
  outbox_ += formatCommand(command);
  resume_.schedule();
}

int RedisConnection::flush() {
  while (!outbox_.empty()) {
    const std::array unsent = {std::as_bytes(std::span(std::as_const(outbox_)))};
    const IoResult result = stream_->write(unsent);
    if (result.bytes == 0) return result.error;
    outbox_.erase(0, result.bytes);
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
    if (reader_->feed(std::span(chunk).first(result.bytes)) && deliver()) return;
    return fail(Status::InvalidArgument("what answers there does not speak as Redis does"));
  }
  if (const int error = write_error != 0 ? write_error : result.error; error != 0) {
    fail(Status::Unavailable(streamErrorText(error)));
  }
}

bool RedisConnection::deliver() {
  // A callback may end this connection, and even start the next, whose reader is then empty.
  while (reader_) {
    Reader::Reply reply(nullptr, freeReplyObject);
    if (!reader_->next(reply)) return false;
    if (!reply) break;
    if (unanswered_.empty()) return false;
    std::string text = reply->str == nullptr ? "" : std::string(reply->str, reply->len);
    if (reply->type == REDIS_REPLY_INTEGER) text = std::to_string(reply->integer);
    const Status status =
        reply->type == REDIS_REPLY_ERROR ? statusOfError(causeOf(text)) : Status();
    // A primary that is demoted keeps its connections, while its name moves to the new one.
    if (!status.ok() && causeOf(text).starts_with("READONLY")) {
      fail(status);
      break;
    }
    const OnReply done = std::move(unanswered_.front().done);
    unanswered_.pop_front();
    done(status, text);
  }
  return true;
}

void RedisConnection::checkDeadline() {
  service();  // If it is this process that stalled, the answer is already waiting.
  if (unanswered_.empty()) return;
  const TimePoint deadline = unanswered_.front().deadline;
  if (context_.env.now() < deadline) return timer_->arm(deadline);
  fail(Status::Timeout("no answer in " + text::formatDuration(context_.settings.control_timeout)));
}

void RedisConnection::fail(const Status& why) {
  stream_.reset();
  reader_.reset();
  outbox_.clear();
  if (unanswered_.empty() && on_hang_up_) on_hang_up_();
  for (const Call& call : std::exchange(unanswered_, {})) call.done(why, {});
}

}  // namespace moonquake::store
