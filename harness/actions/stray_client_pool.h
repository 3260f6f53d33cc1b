// Clients that are no engine: each connects, sends a fragment and leaves.
#pragma once

#include <moonquake/env.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <span>
#include <string>

namespace moonquake::harness {

class Strays {
 public:
  explicit Strays(Env& env) : executor_(env.makeExecutor("strays")) { executor_->start(); }
  ~Strays() { executor_->stop(); }

  /// Thread-safe. With no fragment, the client leaves as soon as it has asked to connect.
  void send(const Address& address, Purpose purpose, const std::string& fragment) {
    ++under_way_;
    executor_->post([this, address, purpose, fragment] {
      const auto client =
          clients_.insert(clients_.end(), {executor_->connect(address, purpose), fragment});
      client->stream->setHandler([this, client] { speak(client); });
      speak(client);
    });
  }

  /// Thread-safe. Those that have yet to leave.
  std::size_t underWay() const { return under_way_; }

 private:
  struct Client {
    std::unique_ptr<Stream> stream;
    std::string unsent;
  };

  void speak(std::list<Client>::iterator client) {
    while (!client->unsent.empty()) {
      const std::array buffers = {std::as_bytes(std::span(client->unsent))};
      const IoResult result = client->stream->write(buffers);
      if (result.error != 0) break;
      if (result.bytes == 0) return;
      client->unsent.erase(0, result.bytes);
    }
    clients_.erase(client);
    --under_way_;
  }

  std::unique_ptr<Executor> executor_;
  std::list<Client> clients_;
  std::atomic<std::size_t> under_way_ = 0;
};

}  // namespace moonquake::harness
