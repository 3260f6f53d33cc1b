#include "engine/rdma/rdma_transport.h"

#include "engine/net/net_transport.h"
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
    if (Status status = openNics(); !status.ok()) return status;
    control().reception.serve<Connect>(
        installation(), [this](Visitor& visitor, const Connect& request, Connect::Reply& reply) {
          reply.nic_count = nics_.size();
          reply.error = accept(visitor, request, reply).message();
          return Status();
        });
    control().reception.serve<AskKeys>(
        installation(), [this](Visitor& visitor, const AskKeys& request, AskKeys::Reply& reply) {
          return grant(visitor, request.region, reply);
        });
    return {};
  }

  void stop() override { nics_.clear(); }

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<RdmaLane>(runtime(), peer, nics_);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    auto pinned = std::make_unique<PinnedBuffer>(desc);
    Status status = pinned->pin(nics_);
    buffer = std::move(pinned);
    return status;
  }

  /// One broken device does not cost the machine its others.
  Status openNics() {
    Status last_error = Status::NotFound("this machine has no RDMA device");
    int index = 0;
    for (const std::string& name : verbs_->deviceNames()) {
      auto nic = std::make_unique<Nic>(runtime(), *verbs_, index++,
                                       [this, place = nics_.size()] { onPortUp(place); });
      if (Status status = nic->open(name); status.ok()) {
        nics_.push_back(std::move(nic));
      } else {
        last_error = status.withContext(name);
      }
    }
    if (nics_.empty()) return last_error;
    if (std::ssize(nics_) < index) {
      runtime().reporter.log(LogLevel::kWarning, "not using " + last_error.message());
    }
    return {};
  }

  void onPortUp(std::size_t place) {
    forEachLane([place](Lane& lane) { static_cast<RdmaLane&>(lane).onPortUp(place); });
  }

  Status accept(Visitor& visitor, const Connect& request, Connect::Reply& reply) {
    Nic& nic = *nics_[request.nic % nics_.size()];
    runtime().reporter.emit({.type = EventType::kHandshakeReceived,
                             .peer = visitor.name(),
                             .transport = RDMA,
                             .nic = nic.index()});
    auto responder = std::make_unique<Responder>(nic, visitor, request.connection);
    if (Status status = responder->connect(request.from); !status.ok()) return status;
    reply.to = responder->address();
    reply.probe = nic.probeTarget();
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
  std::vector<std::unique_ptr<Nic>> nics_;
};

}  // namespace
}  // namespace moonquake::rdma

namespace moonquake {

std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs) {
  return std::make_shared<rdma::RdmaTransport>(verbs ? std::move(verbs) : Verbs::system());
}

}  // namespace moonquake
