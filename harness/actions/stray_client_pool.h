// Runs stray clients, which are not engines: each connects, sends a fragment and disconnects.
#pragma once

#include <moonquake/env.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <string>

namespace moonquake::harness {

class StrayClientPool {
 public:
  explicit StrayClientPool(Env& env) : executor_(env.makeExecutor("strays")) { executor_->start(); }
  ~StrayClientPool() { executor_->stop(); }

  /// Thread-safe. If the fragment is empty, the client closes as soon as it has started to connect.
  void send(const Address& address, Purpose purpose, const std::string& fragment) {
    ++pending_;
    executor_->post([this, address, purpose, fragment] {
      const auto client =
          clients_.insert(clients_.end(), {executor_->connect(address, purpose), fragment});
      client->stream->setHandler([this, client] { sendAndClose(client); });
      sendAndClose(client);
    });
  }

  /// Thread-safe. Returns how many clients have not closed yet.
  std::size_t pending() const { return pending_; }

 private:
  struct Client {
    std::unique_ptr<Stream> stream;
    std::string unsent;
  };

  void sendAndClose(std::list<Client>::iterator client) {
    while (!client->unsent.empty()) {
      const std::array buffers = {std::as_bytes(std::span(client->unsent))};
      const IoResult result = client->stream->write(buffers);
      if (result.error != 0) break;
      if (result.bytes == 0) return;
      client->unsent.erase(0, result.bytes);
    }
    clients_.erase(client);
    --pending_;
  }

  std::unique_ptr<Executor> executor_;
  std::list<Client> clients_;
  std::atomic<std::size_t> pending_ = 0;
};

}  // namespace moonquake::harness
