#include "harness/run/fake_redis_store.h"

#include <fmt/core.h>
#include <hiredis.h>

#include <array>
#include <stdexcept>

#include "engine/control/store/redis_store.h"
#include "engine/util/text/quantity.h"

namespace moonquake::harness {

struct FakeRedisStore::Client {
  std::unique_ptr<Stream> stream;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader{redisReaderCreate(), redisReaderFree};
  std::string unsent{};

  /// Returns an empty vector until a whole command has arrived.
  std::vector<std::string> nextCommand() const {
    void* object = nullptr;
    redisReaderGetReply(reader.get(), &object);
    if (object == nullptr) return {};
    const std::unique_ptr<redisReply, void (*)(void*)> list(static_cast<redisReply*>(object),
                                                            freeReplyObject);
    std::vector<std::string> words;
    for (const redisReply* word : std::span(list->element, list->elements)) {
      words.emplace_back(std::string_view(word->str, word->len));
    }
    return words;
  }
};

FakeRedisStore::FakeRedisStore(Env& env, const Address& address)
    : env_(env), executor_(env.makeExecutor("store")) {
  const Status status = executor_->listen(
      address, Purpose::kControl,
      [this](std::unique_ptr<Stream> stream) { accept(std::move(stream)); }, listener_);
  if (!status.ok()) throw std::runtime_error("the metadata store: " + status.message());
  port_ = listener_->port();
  executor_->start();
}

FakeRedisStore::~FakeRedisStore() { executor_->stop(); }

void FakeRedisStore::takeDown(bool wipe) {
  executor_->post([this, wipe] {
    ++down_depth_;
    clients_.clear();
    if (wipe) entries_.clear();
  });
}

void FakeRedisStore::bringUp() {
  executor_->post([this] { --down_depth_; });
}

void FakeRedisStore::accept(std::unique_ptr<Stream> stream) {
  if (down_depth_ > 0) return;
  const auto client = clients_.insert(clients_.end(), Client{std::move(stream)});
  const auto on_ready = [this, client] {
    if (!serve(*client)) clients_.erase(client);
  };
  client->stream->setHandler(on_ready);
  on_ready();
}

bool FakeRedisStore::serve(Client& client) {
  std::array<char, 1024> chunk{};
  const std::array<std::span<std::byte>, 1> space = {std::as_writable_bytes(std::span(chunk))};
  IoResult result;
  while ((result = client.stream->read(space)).bytes > 0) {
    redisReaderFeed(client.reader.get(), chunk.data(), result.bytes);
    for (auto words = client.nextCommand(); !words.empty(); words = client.nextCommand()) {
      client.unsent += execute(words);
    }
  }
  while (result.error == 0 && !client.unsent.empty()) {
    const std::array unsent = {std::as_bytes(std::span(client.unsent))};
    result = client.stream->write(unsent);
    if (result.bytes == 0) break;
    client.unsent.erase(0, result.bytes);
  }
  return result.error == 0 && client.reader->err == 0;
}

std::string FakeRedisStore::execute(const std::vector<std::string>& command) {
  if (command.size() == 4 && command[0] == "GETRANGE") {
    const std::string value = valueOf(command[1]);
    return fmt::format("${}\r\n{}\r\n", value.size(), value);
  }
  Duration ttl{};
  if (command.size() != 8 || command[0] != "EVAL" || command[1] != store::kRedisCompareAndSwap ||
      !text::parseDuration(command[7] + "ms", ttl).ok()) {
    return "-ERR unknown command\r\n";
  }
  const std::string& key = command[3];
  if (valueOf(key) != command[5]) return ":0\r\n";
  entries_[key] = {command[6], env_.now() + ttl};
  return ":1\r\n";
}

std::string FakeRedisStore::valueOf(const std::string& key) const {
  const auto entry = entries_.find(key);
  return entry != entries_.end() && env_.now() < entry->second.expires ? entry->second.value : "";
}

}  // namespace moonquake::harness
