#include "engine/control/peer_probe.h"

#include <cerrno>

namespace moonquake {

Probe::Probe(const Runtime& runtime, const Address& address, std::uint64_t incarnation, Done done)
    : done_(std::move(done)) {
  Session::Owner& owner = *this;
  session_ = std::make_unique<Session>(runtime, address, owner);
  session_->call(
      Hello{{}, runtime.name, runtime.incarnation, ""}, lifetime_,
      [this, incarnation](const Status& status, const Hello::Reply& reply) {
        if (!status.ok()) return finish(Finding::kUnknown, status.message());
        name_ = reply.name;
        finish(reply.identity.incarnation == incarnation ? Finding::kThere : Finding::kGone);
      });
}

void Probe::onSessionBroken(int error, const std::string& why) {
  finish(error == ECONNREFUSED || error == EPROTO ? Finding::kGone : Finding::kUnknown, why);
}

void Probe::finish(Finding finding, std::string why) {
  session_.reset();
  std::exchange(done_, nullptr)(finding, why);
}

}  // namespace moonquake
