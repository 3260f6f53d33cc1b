#pragma once

#include <map>

#include "engine/control/server_session.h"
#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/staging/bounce_buffer.h"
#include "engine/transports/staging/messages.h"

namespace moonquake::staging {

/// The target's end of a stage. It checks every piece against the registration that it names, and
/// against its expiry. Belongs to the network executor.
class StageHost final : public InboundConnection {
 public:
  StageHost(const Runtime& runtime, NetTransport& transport, StageStore& store, Visitor& visitor,
            const OpenStage& request);

  Status move(const MovePieces& request, MovePieces::Reply& reply);

  TransportType transport() const override { return type_; }
  bool mayTouch(std::uint64_t region) const override { return moving_.contains(region); }

 private:
  using Items = std::vector<MovePieces::Item>;

  FailureReason judge(const MovePieces::Item& item, int& gpu) const;
  void copy(int gpu, TargetTime expiry, Items items);
  void tell(StageNews news);

  Env& env_;
  NetTransport& transport_;
  Visitor& visitor_;
  const std::uint64_t id_;
  const TransportType type_;
  std::map<std::uint64_t, std::size_t> moving_;  ///< Pieces, by region.
  std::size_t moving_count_ = 0;
  Stage stage_;
  GpuCopier copier_;
};

}  // namespace moonquake::staging
