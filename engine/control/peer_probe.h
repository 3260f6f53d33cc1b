#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/control/client_session.h"

namespace moonquake {

/// Asks the engine at an address for its name, and checks whether it is a given incarnation. The
/// probe opens no session there, and so closes none. Belongs to the network executor.
class PeerProbe final : private ClientSession::Delegate {
 public:
  enum class Liveness : std::uint8_t { kAlive, kGone, kUnknown };
  /// The callback may destroy the probe. With kUnknown, `why` gives the reason.
  using DoneCallback = std::function<void(Liveness, const std::string& why)>;

  PeerProbe(const EngineRuntime& runtime, const Address& address, std::uint64_t incarnation,
            DoneCallback done);

  /// Empty unless an engine has replied.
  const std::string& name() const { return name_; }

 private:
  bool onNotice(const ControlFrame&) override { return false; }
  void onSessionBroken(int error, const std::string& why) override;
  void finish(Liveness result, std::string why = {});

  DoneCallback done_;
  std::string name_;
  std::unique_ptr<ClientSession> session_;
  LifetimeGuard lifetime_;
};

}  // namespace moonquake
