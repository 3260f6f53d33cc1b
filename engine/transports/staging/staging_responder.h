#pragma once

#include <map>

#include "engine/control/server_session.h"
#include "engine/platform/gpu/gpu_copier.h"
#include "engine/transports/staging/bounce_buffer.h"
#include "engine/transports/staging/messages.h"

namespace moonquake::staging {

/// The target's end of staging. It owns one session's bounce buffer and copies chunks between it
/// and GPUs. It checks every chunk against the registration that it names, and against its expiry.
/// Belongs to the network executor.
class StagingResponder final : public InboundConnection {
 public:
  StagingResponder(const EngineRuntime& runtime, BuiltinTransport& transport,
                   BounceBufferAllocator& allocator, ServerSession& session,
                   const OpenBounceBufferRequest& request);

  Status copyChunks(const CopyChunksRequest& request, CopyChunksRequest::Reply& reply);

  TransportType transport() const override { return type_; }
  bool mayAccess(std::uint64_t region) const override { return chunks_by_region_.contains(region); }

 private:
  using ChunkList = std::vector<CopyChunksRequest::Chunk>;

  FailureReason validate(const CopyChunksRequest::Chunk& chunk, int& gpu) const;
  void startCopies(int gpu, TargetTime expiry, ChunkList chunks);
  void sendNotice(BounceBufferStatusNotice notice);

  Env& env_;
  BuiltinTransport& transport_;
  ServerSession& session_;
  const std::uint64_t id_;
  const TransportType type_;
  /// The number of chunks in flight for each region.
  std::map<std::uint64_t, std::size_t> chunks_by_region_;
  std::size_t chunks_in_flight_ = 0;
  BounceBuffer bounce_buffer_;
  GpuCopier copier_;
};

}  // namespace moonquake::staging
