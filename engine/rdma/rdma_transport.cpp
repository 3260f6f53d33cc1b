#include "engine/rdma/rdma_transport.h"

#include "engine/net/net_transport.h"
#include "engine/rdma/nic_set.h"
#include "engine/rdma/rdma_lane.h"
#include "engine/rdma/responder.h"

namespace moonquake::rdma {
namespace {

class RdmaTransport final : public NetTransport {
 public:
  explicit RdmaTransport(std::shared_ptr<Verbs> verbs)
      : NetTransport(RDMA), verbs_(std::move(verbs)) {}

 private:
  Status start() override {
    nics_.emplace(runtime(), *this, [this](const Nic& nic) { onNicUp(nic); });
    if (Status status = nics_->open(*verbs_); !status.ok()) {
      nics_.reset();
      return status;
    }
    cache_.emplace(runtime());
    control().reception.serve<Connect>(
        installation(), [this](Visitor& visitor, const Connect& request, Connect::Reply& reply) {
          reply.nics = nics_->describe();
          reply.error = accept(visitor, request, reply).message();
          return Status();
        });
    control().reception.serve<AskKeys>(
        installation(), [this](Visitor& visitor, const AskKeys& request, AskKeys::Reply& reply) {
          return grant(visitor, request.region, reply);
        });
    return {};
  }

  void stop() override {
    cache_.reset();
    nics_.reset();
  }

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<RdmaLane>(runtime(), peer, nics_->list(), *cache_, control().peers);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    auto pinned = std::make_unique<PinnedBuffer>(desc, nics_->list().size());
    Status status = nics_->pin(*pinned);
    buffer = std::move(pinned);
    return status;
  }

  void onNicUp(const Nic& nic) {
    forEachLane([&nic](Lane& lane) { static_cast<RdmaLane&>(lane).onNicUp(nic); });
  }

  Status accept(Visitor& visitor, const Connect& request, Connect::Reply& reply) {
    Nic& nic = *nics_->list()[request.nic % nics_->list().size()];
    runtime().reporter.emit({.type = EventType::kHandshakeReceived,
                             .peer = visitor.name(),
                             .transport = RDMA,
                             .nic = nic.index()});
    auto responder = std::make_unique<Responder>(nic, visitor, request.connection);
    if (Status status = responder->connect(request.from); !status.ok()) return status;
    reply.to = responder->address();
    reply.probe = nic.probeTarget();
    reply.other_peers = control().reception.visitorCount() - 1;
    return visitor.adopt(request.connection, std::move(responder));
  }

  Status grant(Visitor& visitor, std::uint64_t region, AskKeys::Reply& keys) {
    const auto* buffer = static_cast<const PinnedBuffer*>(findBuffer(region));
    if (buffer == nullptr || buffer->perm == kLocalReadWrite) {
      return Status::NotFound("no such registration");
    }
    visitor.grant(region);
    keys = buffer->remoteKeys();
    return {};
  }

  const std::shared_ptr<Verbs> verbs_;
  std::optional<NicSet> nics_;
  std::optional<EndpointCache> cache_;
};

}  // namespace
}  // namespace moonquake::rdma

namespace moonquake {

std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs) {
  return std::make_shared<rdma::RdmaTransport>(verbs ? std::move(verbs) : Verbs::system());
}

}  // namespace moonquake
