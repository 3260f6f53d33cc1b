#include "harness/live/library/tcp_proxy.h"

#include <array>
#include <future>
#include <utility>

namespace moonquake::live {

Relay::Relay(Env& env, std::string host)
    : host_(std::move(host)), executor_(env.makeExecutor("relay")) {
  executor_->start();
}

std::uint16_t Relay::portFor(const Address& address, Purpose purpose) {
  const auto port = std::make_shared<std::promise<std::uint16_t>>();
  executor_->post([=, this] {
    std::unique_ptr<Listener>& listener = listeners_[{address.host, address.port, purpose}];
    const auto accept = [=, this](std::unique_ptr<Stream> near) {
      carry(std::move(near), address, purpose);
    };
    const bool listens = listener || executor_->listen({host_, 0}, purpose, accept, listener).ok();
    port->set_value(listens ? listener->port() : 0);
  });
  return port->get_future().get();
}

void Relay::carry(std::unique_ptr<Stream> near, const Address& address, Purpose purpose) {
  const auto it = connections_.insert(connections_.end(),
                                      {std::move(near), executor_->connect(address, purpose)});
  const auto pump = [this, it] {
    const bool goes_out = it->out.pump(*it->near, *it->far);
    const bool comes_back = it->back.pump(*it->far, *it->near);
    if (!goes_out || !comes_back) connections_.erase(it);
  };
  it->near->setHandler(pump);
  it->far->setHandler(pump);
  pump();
}

bool Relay::Leg::pump(Stream& from, Stream& to) {
  for (;;) {
    if (unsent_.empty()) {
      const IoResult read = from.read(std::array{std::span(buffer_)});
      if (read.bytes == 0) return read.error == 0;
      unsent_ = std::span(buffer_).first(read.bytes);
    }
    // If `to` has failed, the other leg finds that out, after whatever `to` had still to say.
    const IoResult written = to.write(std::array{unsent_});
    if (written.bytes == 0) return true;
    unsent_ = unsent_.subspan(written.bytes);
  }
}

}  // namespace moonquake::live
