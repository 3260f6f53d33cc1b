#include "harness/live/library/tcp_proxy.h"

#include <array>
#include <future>
#include <utility>

namespace moonquake::live {

TcpProxy::TcpProxy(Env& env, std::string host)
    : host_(std::move(host)), executor_(env.makeExecutor("relay")) {
  executor_->start();
}

std::uint16_t TcpProxy::portFor(const Address& address, Purpose purpose) {
  const auto port = std::make_shared<std::promise<std::uint16_t>>();
  executor_->post([=, this] {
    std::unique_ptr<Listener>& listener = listeners_[{address.host, address.port, purpose}];
    const auto accept = [=, this](std::unique_ptr<Stream> client) {
      forward(std::move(client), address, purpose);
    };
    const bool listens = listener || executor_->listen({host_, 0}, purpose, accept, listener).ok();
    port->set_value(listens ? listener->port() : 0);
  });
  return port->get_future().get();
}

void TcpProxy::forward(std::unique_ptr<Stream> client, const Address& address, Purpose purpose) {
  const auto it = connections_.insert(connections_.end(),
                                      {std::move(client), executor_->connect(address, purpose)});
  const auto pump = [this, it] {
    const bool client_open = it->to_server.pump(*it->client, *it->server);
    const bool server_open = it->to_client.pump(*it->server, *it->client);
    if (!client_open || !server_open) connections_.erase(it);
  };
  it->client->setHandler(pump);
  it->server->setHandler(pump);
  pump();
}

bool TcpProxy::OneWayForwarder::pump(Stream& from, Stream& to) {
  for (;;) {
    if (unsent_.empty()) {
      const IoResult read = from.read(std::array{std::span(buffer_)});
      if (read.bytes == 0) return read.error == 0;
      unsent_ = std::span(buffer_).first(read.bytes);
    }
    // If `to` has failed, the other direction detects that, after it has read whatever `to` had
    // still sent.
    const IoResult written = to.write(std::array{unsent_});
    if (written.bytes == 0) return true;
    unsent_ = unsent_.subspan(written.bytes);
  }
}

}  // namespace moonquake::live
