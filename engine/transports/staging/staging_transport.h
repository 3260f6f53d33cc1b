#pragma once

#include <optional>

#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/staging/bounce_buffer.h"
#include "engine/transports/staging/messages.h"

namespace moonquake::staging {

/// A network transport that also serves GPU memory which it cannot reach, by way of host memory.
/// Its `pin` marks such a buffer as staged.
class StagingTransport : public NetTransport {
 public:
  using NetTransport::NetTransport;

 protected:
  /// For a `start` that has succeeded.
  void serveStages();

 private:
  Lane& laneFor(Peer& peer, const Route& route) final;
  Status openStage(Visitor& visitor, const OpenStage& request);

  std::optional<StageStore> store_;
};

}  // namespace moonquake::staging
