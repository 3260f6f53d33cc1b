#include "engine/transports/rdma/rdma_transport.h"

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/transports/rdma/nic_report.h"
#include "engine/transports/rdma/nic_set.h"
#include "engine/transports/rdma/rdma_channel.h"
#include "engine/transports/rdma/rdma_responder.h"
#include "engine/transports/staging/staging_transport.h"

namespace moonquake::rdma {
namespace {

class RdmaTransport final : public staging::StagingTransport {
 public:
  explicit RdmaTransport(std::shared_ptr<Verbs> verbs)
      : StagingTransport(RDMA), verbs_(std::move(verbs)) {}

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
    control().reception.serve<Flush>(
        installation(), [this](Visitor&, const Flush& request, Empty&) {
          return runtime().gpus.flush({request.gpus.begin(), request.gpus.end()});
        });
    serveStages();
    control().report_nics = [this] { return reportNics(); };
    return {};
  }

  void stop() override {
    control().report_nics = nullptr;
    cache_.reset();
    nics_->stopMending();
  }

  Status release(bool last) override {
    Status status = leftBuffersPinned() ? Status() : nics_->close();
    if (!status.ok() && !last) return status;
    if (!status.ok() || leftBuffersPinned()) nics_->abandon();
    nics_.reset();
    return status;
  }

  std::unique_ptr<Lane> makeLane(Peer& peer) override {
    return std::make_unique<RdmaLane>(runtime(), peer, nics_->list(), *cache_, control().peers);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    auto pinned = std::make_unique<PinnedBuffer>(desc, nics_->list().size());
    if (pinned->gpu >= 0) {
      pinOrStage(*pinned);
    } else if (Status status = nics_->pin(*pinned); !status.ok()) {
      return status;
    }
    pinned->detours = detoursTo(desc);
    buffer = std::move(pinned);
    return {};
  }

  void pinOrStage(PinnedBuffer& buffer) {
    buffer.staged = !runtime().settings.rdma.gpu_direct;
    if (buffer.staged) return;
    Gpus& gpus = runtime().gpus;
    const Cuda::NicWrites writes = gpus.at(buffer.gpu).description().nic_writes;
    const auto allocation = gpus.cuda()->find(buffer.base);
    Status status;
    if (writes == Cuda::NicWrites::kUnsupported) {
      status = Status::NotImplemented("the GPU cannot flush what a NIC writes");
    } else if (!allocation || allocation->managed) {
      status = Status::NotImplemented("it is managed memory");
    } else if (std::ranges::none_of(nics_->list(), &Nic::isOpen)) {
      status = Status::Unavailable("no NIC is open");
    } else {
      status = nics_->pin(buffer);
    }
    buffer.staged = !status.ok();
    if (status.ok() && writes == Cuda::NicWrites::kNeedFlush) buffer.flush_gpu = buffer.gpu;
    if (status.ok()) return;
    runtime().reporter.log(
        std::exchange(warned_of_staging_, true) ? LogLevel::kInfo : LogLevel::kWarning,
        "RDMA stages a GPU's buffer through host memory: " + status.message());
  }

  Detours detoursTo(const BufferDesc& desc) {
    if (nics_->list().size() < 2) return {};
    std::vector<std::string> names;
    for (const auto& nic : nics_->list()) names.push_back(nic->name());
    const bool on_bus = std::ranges::any_of(nics_->list(), &Nic::inSysfs);
    Topology& topology = runtime().topology;
    if (const int gpu = gpuOf(desc.location); gpu >= 0) {
      return topology.fromGpu(runtime().gpus.at(gpu).description().bus_id, names, on_bus);
    }
    // Pages that had never been touched have a node by now, as they are pinned.
    const std::string location =
        desc.location == kAnyLocation ? topology.locate(desc.addr, desc.length) : desc.location;
    return topology.fromNode(numaNodeOf(location), names, on_bus);
  }

  std::vector<NicReport> reportNics() {
    std::vector<const Rail*> rails;
    forEachLane([&rails](Lane& lane) {
      for (const auto& rail : static_cast<RdmaLane&>(lane).rails()) rails.push_back(rail.get());
    });
    std::vector<NicReport> reports;
    for (const auto& nic : nics_->list()) reports.push_back(reportOn(*nic, rails));
    return reports;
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
  bool warned_of_staging_ = false;  ///< Under the lock for pinning.
};

}  // namespace
}  // namespace moonquake::rdma

namespace moonquake {

std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs) {
  return std::make_shared<rdma::RdmaTransport>(verbs ? std::move(verbs) : Verbs::system());
}

}  // namespace moonquake
