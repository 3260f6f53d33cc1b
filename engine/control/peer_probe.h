#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/control/client_session.h"

namespace moonquake {

/// Asks whoever listens at an address for its name, and whether it is a certain incarnation. That
/// opens no session there, and so closes none. Belongs to the network executor.
class Probe final : private Session::Owner {
 public:
  enum class Finding : std::uint8_t { kThere, kGone, kUnknown };
  /// May destroy the probe. With kUnknown it is told why.
  using Done = std::function<void(Finding, const std::string& why)>;

  Probe(const Runtime& runtime, const Address& address, std::uint64_t incarnation, Done done);

  /// Empty unless an engine has answered.
  const std::string& name() const { return name_; }

 private:
  bool onNotice(const Frame&) override { return false; }
  void onSessionBroken(int error, const std::string& why) override;
  void finish(Finding finding, std::string why = {});

  Done done_;
  std::string name_;
  std::unique_ptr<Session> session_;
  Lifetime lifetime_;
};

}  // namespace moonquake
