#include "engine/transports/intranode/shm/shm_transport.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/intranode/shm/local_buffer_locks.h"
#include "engine/transports/intranode/shm/shm_channel.h"

namespace moonquake::shm {
namespace {

// A submission holds its batch's lock, so this bounds how long a poll or a cancel can wait for it.
constexpr std::uint64_t kMaxBytesAtOnce = 64 << 20;

struct SharedBuffer final : ServedBuffer {
  SharedBuffer(const BufferDesc& desc, std::shared_ptr<Sources> all)
      : ServedBuffer(desc), region(desc.id), sources(std::move(all)) {
    sources->add(region);
  }
  ~SharedBuffer() override { sources->remove(region); }

  const std::uint64_t region;
  const std::shared_ptr<Sources> sources;
  std::optional<std::uint32_t> slot;  ///< None if it is not lent.
};

/// What the last request needed, which the next mostly needs too.
class Reach {
 public:
  explicit Reach(Sources& sources) : sources_(sources) {}

  /// Null if the request must go the lane's way.
  const MappedGrant* grantFor(const Request& request) {
    const Route& route = *request.route;
    const PeerRef& peer = *route.peer;
    if (!peer.nearby || !peer.may_send) return nullptr;
    if (route.local_region != local_region_) {
      source_ = {};
      source_ = sources_.hold(local_region_ = route.local_region);
    }
    if (&peer != peer_ || route.remote_region != remote_region_) {
      peer_ = &peer;
      grant_ = peer.grants->find(remote_region_ = route.remote_region, SHM);
    }
    const bool usable = source_ && grant_ && grant_->identity() == route.identity &&
                        grant_->covers(request.opcode, request.target_offset, request.length);
    return usable ? static_cast<const MappedGrant*>(grant_.get()) : nullptr;
  }

 private:
  Sources& sources_;
  std::uint64_t local_region_ = 0;
  Sources::Hold source_;
  const PeerRef* peer_ = nullptr;
  std::uint64_t remote_region_ = 0;
  std::shared_ptr<const nearby::Grant> grant_;
};

/// How many of the first requests can be copied between two looks at the grant of the very first.
std::size_t runLength(const MappedGrant& grant, std::span<const Request> requests,
                      std::uint64_t& bytes) {
  const Route& first = *requests[0].route;
  bytes = requests[0].length;
  std::size_t count = 1;
  for (const Request& request : requests.subspan(1)) {
    const Route& route = *request.route;
    if (route.peer != first.peer || route.identity != first.identity ||
        route.local_region != first.local_region || route.remote_region != first.remote_region ||
        !grant.covers(request.opcode, request.target_offset, request.length) ||
        bytes + request.length > MappedGrant::kMaxCopy) {
      break;
    }
    bytes += request.length;
    ++count;
  }
  return count;
}

bool copyTogether(const MappedGrant& grant, std::span<const Request> run) {
  return grant.whileGood([&] {
    return std::ranges::all_of(run, [&grant](const Request& request) {
      return grant.copy(request.opcode, static_cast<std::byte*>(request.source),
                        request.target_offset, request.length);
    });
  });
}

bool copyInPieces(const MappedGrant& grant, const Request& request) {
  for (std::uint64_t done = 0; done < request.length; done += MappedGrant::kMaxCopy) {
    const auto piece = [&] {
      return grant.copy(request.opcode, static_cast<std::byte*>(request.source) + done,
                        request.target_offset + done,
                        std::min(request.length - done, MappedGrant::kMaxCopy));
    };
    if (!grant.whileGood(piece)) return false;
  }
  return true;
}

class ShmTransport final : public NetTransport {
 public:
  ShmTransport() : NetTransport(SHM) {}

 private:
  Status start() override {
    control().lender.lend(SHM, installation(), std::bind_front(&ShmTransport::lend, this));
    return {};
  }

  Status lend(const nearby::Borrow& request, nearby::Loan& loan) {
    const auto* buffer = static_cast<const SharedBuffer*>(findBuffer(request.region));
    if (buffer == nullptr || !buffer->slot) return Status::NotFound("no such registration");
    nearby::FileRange range;
    Status status = control().backings.lend(request.region, request.has_proc, range, loan.fd);
    loan.terms = {*buffer->slot, buffer->base, buffer->length, buffer->perm == kGlobalReadWrite,
                  ""};
    wire::Writer(loan.terms.key).put(range);
    return status;
  }

  void stop() override {}

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<ShmLane>(runtime(), peer);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    auto shared = std::make_unique<SharedBuffer>(desc, sources_);
    if (shared->gpu >= 0) return {};
    if (control().backings.claimed(desc.id)) {
      Status status = control().lender.listings().add(desc.id, shared->slot.emplace());
      if (!status.ok()) return status;
    }
    shared->source_only = !shared->slot;
    buffer = std::move(shared);
    return {};
  }

  // Whatever goes wrong here is left to the lane, which finds out why.
  std::size_t finishAtOnce(std::span<const Request> requests) override {
    Reach reach(*sources_);
    std::uint64_t budget = 0;
    std::size_t finished = 0;
    while (finished < requests.size()) {
      // With a grant comes a hold on a buffer, so the transport is still installed.
      const MappedGrant* grant = reach.grantFor(requests[finished]);
      if (grant == nullptr) break;
      if (finished == 0)
        budget = runtime().env.mayBlock() ? kMaxBytesAtOnce : MappedGrant::kMaxCopy;
      std::uint64_t bytes = 0;
      const auto rest = requests.subspan(finished);
      const auto run = rest.first(runLength(*grant, rest, bytes));
      if (bytes > budget) break;
      budget -= bytes;
      if (runtime().reporter.followsTasks()) announce(run);
      if (!(run.size() == 1 ? copyInPieces(*grant, run[0]) : copyTogether(*grant, run))) break;
      finished += run.size();
    }
    return finished;
  }

  void announce(std::span<const Request> requests) const {
    for (const Request& request : requests) {
      runtime().reporter.emit(request.route->startEvent(SHM));
    }
  }

  const std::shared_ptr<Sources> sources_ = std::make_shared<Sources>();
};

}  // namespace
}  // namespace moonquake::shm

namespace moonquake {

std::shared_ptr<Transport> makeShmTransport() { return std::make_shared<shm::ShmTransport>(); }

}  // namespace moonquake
