#pragma once

#include "engine/control/mailbox.h"
#include "engine/control/peer_table.h"
#include "engine/control/reception.h"
#include "engine/control/runtime.h"
#include "engine/nearby/backings.h"
#include "engine/nearby/lender.h"

namespace moonquake {

namespace staging {
class StagingTransport;
}

/// The control plane of one engine, as its transports and its core see it.
class ControlService {
 public:
  explicit ControlService(const Runtime& shared)
      : runtime(shared), reception(shared, mailbox), peers(shared), lender(shared, reception) {}

  const Runtime& runtime;
  Mailbox mailbox;
  Reception reception;
  PeerTable peers;
  std::array<staging::StagingTransport*, kTransportTypeCount> stagers{};  ///< Those installed.
  nearby::Lender lender;
  nearby::Backings backings;
};

}  // namespace moonquake
