#include "engine/control/peer_probe.h"

#include <cerrno>

namespace moonquake {

PeerProbe::PeerProbe(const EngineRuntime& runtime, const Address& address,
                     std::uint64_t incarnation, DoneCallback done)
    : done_(std::move(done)) {
  ClientSession::Delegate& delegate = *this;
  session_ = std::make_unique<ClientSession>(runtime, address, delegate);
  session_->call(
      HelloRequest{{}, runtime.name, runtime.incarnation, ""}, lifetime_,
      [this, incarnation](const Status& status, const HelloRequest::Reply& reply) {
        if (!status.ok()) return finish(Liveness::kUnknown, status.message());
        name_ = reply.name;
        finish(reply.identity.incarnation == incarnation ? Liveness::kAlive : Liveness::kGone);
      });
}

void PeerProbe::onSessionBroken(int error, const std::string& why) {
  finish(error == ECONNREFUSED || error == EPROTO ? Liveness::kGone : Liveness::kUnknown, why);
}

void PeerProbe::finish(Liveness result, std::string why) {
  session_.reset();
  std::exchange(done_, nullptr)(result, why);
}

}  // namespace moonquake
