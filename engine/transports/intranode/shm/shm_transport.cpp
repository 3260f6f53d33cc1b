#include "engine/transports/intranode/shm/shm_transport.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/intranode/shm/local_buffer_locks.h"
#include "engine/transports/intranode/shm/ring_channel.h"
#include "engine/transports/intranode/shm/ring_stream.h"
#include "engine/transports/intranode/shm/shm_channel.h"
#include "engine/transports/stream/stream_responder.h"

namespace moonquake::shm {
namespace {

// A submission holds its batch's lock, so this bounds how long a poll or a cancellation can wait
// for it.
constexpr std::uint64_t kMaxInlineBytes = 64 << 20;

struct ShmBuffer final : TransportBuffer {
  ShmBuffer(const BufferDesc& desc, std::shared_ptr<LocalBufferLocks> all_locks)
      : TransportBuffer(desc), region(desc.id), locks(std::move(all_locks)) {
    locks->add(region);
  }
  ~ShmBuffer() override { locks->remove(region); }

  const std::uint64_t region;
  const std::shared_ptr<LocalBufferLocks> locks;
  std::optional<std::uint32_t> slot;  ///< Its slot in the owner page, if it is exported.
};

/// Keeps the local buffer's lock and the imported region of the last request, since the next one
/// usually needs the same.
class RegionLookupCache {
 public:
  explicit RegionLookupCache(LocalBufferLocks& locks) : locks_(locks) {}

  /// Returns null if the request cannot be completed inline and must go through the channel.
  const ShmImportedRegion* regionFor(const Request& request) {
    const TaskRoute& route = *request.route;
    const PeerRef& peer = *route.peer;
    if (!peer.same_host || !peer.may_send || route.isStagedRemote(SHM)) return nullptr;
    if (route.local_region != local_region_) {
      local_lock_ = {};
      local_lock_ = locks_.lockShared(local_region_ = route.local_region);
    }
    if (&peer != peer_ || route.remote_region != remote_region_) {
      peer_ = &peer;
      imported_ = peer.imports->find(remote_region_ = route.remote_region, SHM);
    }
    const bool usable = local_lock_ && imported_ && imported_->identity() == route.identity &&
                        imported_->covers(request.opcode, request.target_offset, request.length);
    return usable ? static_cast<const ShmImportedRegion*>(imported_.get()) : nullptr;
  }

 private:
  LocalBufferLocks& locks_;
  std::uint64_t local_region_ = 0;
  LocalBufferLocks::SharedLock local_lock_;
  const PeerRef* peer_ = nullptr;
  std::uint64_t remote_region_ = 0;
  std::shared_ptr<const intranode::ImportedRegion> imported_;
};

/// Returns how many of the leading requests can be copied under one validity check of the first
/// request's region.
std::size_t runLength(const ShmImportedRegion& imported, std::span<const Request> requests,
                      std::uint64_t& bytes) {
  bytes = requests[0].length;
  std::size_t count = 1;
  for (const Request& request : requests.subspan(1)) {
    if (request.route != requests[0].route ||
        !imported.covers(request.opcode, request.target_offset, request.length) ||
        bytes + request.length > ShmImportedRegion::kMaxCopyBytes) {
      break;
    }
    bytes += request.length;
    ++count;
  }
  return count;
}

bool copyTogether(const ShmImportedRegion& imported, std::span<const Request> run) {
  return imported.whileValid([&] {
    return std::ranges::all_of(run, [&imported](const Request& request) {
      return imported.copy(request.opcode, static_cast<std::byte*>(request.source),
                           request.target_offset, request.length);
    });
  });
}

bool copyInChunks(const ShmImportedRegion& imported, const Request& request) {
  for (std::uint64_t done = 0; done < request.length; done += ShmImportedRegion::kMaxCopyBytes) {
    const auto copy_chunk = [&] {
      return imported.copy(request.opcode, static_cast<std::byte*>(request.source) + done,
                           request.target_offset + done,
                           std::min(request.length - done, ShmImportedRegion::kMaxCopyBytes));
    };
    if (!imported.whileValid(copy_chunk)) return false;
  }
  return true;
}

class ShmTransport final : public BuiltinTransport {
 public:
  ShmTransport() : BuiltinTransport(SHM) {}

 private:
  Status start() override {
    control().exporter.setHandler(SHM, installation(),
                                  std::bind_front(&ShmTransport::exportRegion, this));
    control().server.serve<intranode::OpenRingRequest>(
        installation(), [this](ServerSession& session, const intranode::OpenRingRequest& request,
                               EmptyMessage&) { return openRing(session, request); });
    return {};
  }

  Status openRing(ServerSession& session, const intranode::OpenRingRequest& request) {
    os::Socket socket;
    std::unique_ptr<Stream> ring;
    Status status = control().exporter.takeSocket(request.ticket, socket);
    if (status.ok()) status = offerRing(runtime().env, runtime().network, std::move(socket), ring);
    if (!status.ok()) return status;
    session.closeConnections(SHM);  // This bounds the memory of a session.
    return session.addConnection(
        request.connection,
        std::make_unique<stream::StreamResponder>(runtime(), *this, session, request.connection,
                                                  std::move(ring), ChallengeOrProof{}));
  }

  Status exportRegion(const intranode::ImportRequest& request, intranode::RegionExport& exported) {
    const auto* buffer = static_cast<const ShmBuffer*>(findBuffer(request.region));
    if (buffer == nullptr || !buffer->slot) return Status::NotFound("no such registration");
    intranode::SharedFileRange range;
    Status status = control().shareable_memory.exportRegion(request.region, request.has_proc, range,
                                                            exported.fd);
    exported.info = {*buffer->slot, buffer->base, buffer->length, buffer->perm == kGlobalReadWrite,
                     ""};
    wire::Writer(exported.info.key).put(range);
    return status;
  }

  void stop() override {}

  std::unique_ptr<PeerChannel> makeChannel(Peer& peer) override {
    return std::make_unique<ShmChannel>(runtime(), peer);
  }

  PeerChannel& channelFor(Peer& peer, const TaskRoute& route) override {
    PeerChannel& mapped = BuiltinTransport::channelFor(peer, route);
    if (!route.isStagedRemote(SHM)) return mapped;
    std::unique_ptr<PeerTransportState>& ring = peer.stagingState(SHM);
    if (!ring) adopt(std::make_unique<RingChannel>(runtime(), peer), ring);
    return static_cast<PeerChannel&>(*ring);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<TransportBuffer>& buffer) override {
    auto shm_buffer = std::make_unique<ShmBuffer>(desc, locks_);
    if (shm_buffer->gpu >= 0) return {};
    if (control().shareable_memory.exportable(desc.id)) {
      Status status = control().exporter.exportTable().add(desc.id, shm_buffer->slot.emplace());
      if (!status.ok()) return status;
    }
    // To the core, the ring is a bounce buffer.
    shm_buffer->staged = !shm_buffer->slot && runtime().settings.shm_ring;
    shm_buffer->source_only = !shm_buffer->slot && !shm_buffer->staged;
    buffer = std::move(shm_buffer);
    return {};
  }

  // Any request that fails here is left to the channel, which finds out the reason.
  std::size_t completeInline(std::span<const Request> requests) override {
    RegionLookupCache lookup(*locks_);
    std::uint64_t budget = 0;
    std::size_t completed = 0;
    while (completed < requests.size()) {
      // A non-null region comes with a lock on a local buffer, so the transport is still installed.
      const ShmImportedRegion* imported = lookup.regionFor(requests[completed]);
      if (imported == nullptr) break;
      if (completed == 0)
        budget = runtime().env.mayBlock() ? kMaxInlineBytes : ShmImportedRegion::kMaxCopyBytes;
      std::uint64_t bytes = 0;
      const auto remaining = requests.subspan(completed);
      const auto run = remaining.first(runLength(*imported, remaining, bytes));
      if (bytes > budget) break;
      budget -= bytes;
      if (runtime().reporter.wantsTaskEvents()) emitStartEvents(run);
      if (!(run.size() == 1 ? copyInChunks(*imported, run[0]) : copyTogether(*imported, run)))
        break;
      completed += run.size();
    }
    return completed;
  }

  void emitStartEvents(std::span<const Request> requests) const {
    for (const Request& request : requests) {
      runtime().reporter.emit(request.route->startEvent(request.task, SHM));
    }
  }

  const std::shared_ptr<LocalBufferLocks> locks_ = std::make_shared<LocalBufferLocks>();
};

}  // namespace
}  // namespace moonquake::shm

namespace moonquake {

std::shared_ptr<Transport> makeShmTransport() { return std::make_shared<shm::ShmTransport>(); }

}  // namespace moonquake
