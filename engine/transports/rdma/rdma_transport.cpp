#include "engine/transports/rdma/rdma_transport.h"

#include <algorithm>
#include <atomic>
#include <functional>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/os/huge_pages.h"
#include "engine/transports/rdma/nic_report.h"
#include "engine/transports/rdma/nic_set.h"
#include "engine/transports/rdma/rdma_channel.h"
#include "engine/transports/rdma/rdma_responder.h"
#include "engine/transports/staging/staging_transport.h"
#include "engine/util/worker_pool.h"

namespace moonquake::rdma {
namespace {

class RdmaTransport final : public staging::StagingTransport {
 public:
  explicit RdmaTransport(std::shared_ptr<Verbs> verbs)
      : StagingTransport(RDMA), verbs_(std::move(verbs)) {}

 private:
  Status start() override {
    // Once the engine runs, this is its network executor, which must not wait for a device.
    if (!control().retry_installs) opened_ = openDevices(runtime(), *verbs_);
    if (!opened_) return openInBackground();
    OpenedDevices opened = std::move(*opened_);
    opened_.reset();
    if (!opened.anyOpen()) return opened.error;
    nics_.emplace(runtime(), std::move(opened), [this](const Nic& nic) { onNicUp(nic); });
    endpoint_cache_.emplace(runtime().env, runtime().network,
                            runtime().settings.rdma.max_endpoints);
    control().server.serveLater<ConnectRequest>(
        installation(), std::bind_front(&RdmaTransport::acceptConnection, this));
    control().server.serve<WatchNicsRequest>(
        installation(),
        [this](ServerSession& session, const WatchNicsRequest&, WatchNicsRequest::Reply& reply) {
          reply = {nics_->describe(), watch_count_++};
          session.subscribe(NicsChangedNotice::kType);
          return Status();
        });
    control().server.serve<RkeyRequest>(
        installation(),
        [this](ServerSession& session, const RkeyRequest& request, RkeyRequest::Reply& reply) {
          return grantRkeys(session, request.region, reply);
        });
    control().server.serve<GpuFlushRequest>(
        installation(), [this](ServerSession&, const GpuFlushRequest& request, EmptyMessage&) {
          return runtime().gpus.flushNicWrites({request.gpus.begin(), request.gpus.end()});
        });
    registerStagingHandlers();
    control().report_nics = [this] { return reportNics(); };
    return {};
  }

  /// Has the install retried, with `opened_` set, as soon as a worker has tried the devices.
  Status openInBackground() {
    if (!std::exchange(opening_, true)) {
      const auto result = std::make_shared<std::pair<std::shared_ptr<Verbs>, OpenedDevices>>();
      result->first = verbs_;
      runtime().workers.run(
          [&engine = runtime(), result] { result->second = openDevices(engine, *result->first); },
          installation().guard([this, result] {
            opening_ = false;
            opened_ = std::move(result->second);
            // If no device was found, this destroys the transport.
            const auto installed = installation().weakRef();
            control().retry_installs();
            if (!installed.alive() || !opened_) return;
            // A wrapping transport has refused the install.
            result->second = std::move(*opened_);
            opened_.reset();
            runtime().workers.run([result] { result->second = {}; }, [] {});
          }));
    }
    return Status::Unavailable("its devices are being opened");
  }

  Status finishClosing() override {
    nics_->stopRecovery();
    // The second round is for the QPs whose last try had begun before this call.
    runtime().workers.drain();
    for (const auto& nic : nics_->list()) nic->reaper().retryAll();
    runtime().workers.drain();
    for (const auto& nic : nics_->list()) {
      if (Status status = nic->reaper().status(); !status.ok()) return status;
    }
    return {};
  }

  void stop() override {
    control().report_nics = nullptr;
    endpoint_cache_.reset();
  }

  Status release(bool is_final) override {
    Status status = leftBuffersPinned() ? Status() : nics_->close();
    if (!status.ok() && !is_final) return status;
    if (!status.ok() || leftBuffersPinned()) nics_->leakResources();
    nics_.reset();
    return status;
  }

  std::unique_ptr<PeerChannel> makeChannel(Peer& peer) override {
    return std::make_unique<RdmaChannel>(runtime(), peer, nics_->list(), *endpoint_cache_,
                                         control().peers);
  }

  Status pin(const BufferDesc& desc, std::unique_ptr<TransportBuffer>& buffer) override {
    if (runtime().settings.huge_pages && control().shareable_memory.holds(desc.addr))
      os::collapseToHugePages(desc.addr, desc.length);
    NicDetours detours = detoursTo(desc);
    std::vector<std::uint8_t> device_detours(detours.empty() ? 0 : nics_->devices().size());
    for (std::size_t nic = 0; nic < detours.size(); ++nic)
      device_detours[nics_->list()[nic]->device().index()] = detours[nic];
    const auto mrs = std::make_shared<BufferMrs>(desc, nics_->devices(), std::move(device_detours));
    auto pinned = std::make_unique<RdmaBuffer>(desc, nics_->list(), mrs);
    if (pinned->gpu >= 0) {
      pinOrStage(*pinned, mrs);
    } else if (Status status = nics_->pin(mrs); !status.ok()) {
      return status;
    }
    // Pages that had never been touched have a NUMA node by now, because they are pinned.
    pinned->detours = desc.location == kAnyLocation ? detoursTo(desc) : std::move(detours);
    buffer = std::move(pinned);
    return {};
  }

  void pinOrStage(RdmaBuffer& buffer, const std::shared_ptr<BufferMrs>& mrs) {
    buffer.staged = !runtime().settings.rdma.gpu_direct;
    if (buffer.staged) return;
    GpuSet& gpus = runtime().gpus;
    const Cuda::GpuDirectWriteSupport writes = gpus.at(buffer.gpu).description().nic_writes;
    const auto allocation = gpus.cuda()->find(buffer.base);
    Status status;
    if (writes == Cuda::GpuDirectWriteSupport::kUnsupported) {
      status = Status::NotImplemented("the GPU cannot flush what a NIC writes");
    } else if (!allocation || allocation->managed) {
      status = Status::NotImplemented("it is managed memory");
    } else if (std::ranges::none_of(nics_->devices(), &Device::isOpen)) {
      status = Status::Unavailable("no NIC is open");
    } else {
      status = nics_->pin(mrs);
    }
    buffer.staged = !status.ok();
    if (status.ok() && writes == Cuda::GpuDirectWriteSupport::kNeedFlush)
      buffer.flush_gpu = buffer.gpu;
    if (status.ok()) return;
    runtime().reporter.counters().countFallback(RDMA);
    runtime().reporter.log(warned_of_staging_.exchange(true) ? LogLevel::kInfo : LogLevel::kWarning,
                           "RDMA stages a GPU's buffer through host memory: " + status.message());
  }

  NicDetours detoursTo(const BufferDesc& desc) {
    if (nics_->list().size() < 2) return {};
    std::vector<std::string> names;
    for (const auto& nic : nics_->list()) names.push_back(nic->device().name());
    const bool any_hardware = std::ranges::any_of(nics_->devices(), &Device::inSysfs);
    Topology& topology = runtime().topology;
    if (const int gpu = gpuOf(desc.location); gpu >= 0) {
      return topology.detoursFromGpu(runtime().gpus.at(gpu).description().bus_id, names,
                                     any_hardware);
    }
    const std::string location =
        desc.location == kAnyLocation ? topology.locate(desc.addr, desc.length) : desc.location;
    return topology.detoursFromNode(numaNodeOf(location), names, any_hardware);
  }

  std::vector<NicReport> reportNics() {
    std::vector<const Rail*> rails;
    forEachChannel([&rails](PeerChannel& channel) {
      for (const auto& rail : static_cast<RdmaChannel&>(channel).rails())
        rails.push_back(rail.get());
    });
    std::vector<NicReport> reports;
    for (const auto& nic : nics_->list()) reports.push_back(makeNicReport(*nic, rails));
    return reports;
  }

  void onNicUp(const Nic& nic) {
    forEachChannel(
        [&nic](PeerChannel& channel) { static_cast<RdmaChannel&>(channel).onNicUp(nic); });
    control().server.publish(NicsChangedNotice{nics_->describe()});
  }

  void acceptConnection(ServerSession& session, const ConnectRequest& request,
                        const ControlServer::Respond<ConnectRequest>& respond) {
    if (request.nic >= nics_->list().size()) return respond(Status::NotFound("no such NIC"), {});
    Nic& nic = *nics_->list()[request.nic];
    runtime().reporter.emit({.type = EventType::kHandshakeReceived,
                             .peer = session.name(),
                             .transport = RDMA,
                             .nic = nic.index()});
    auto owned = std::make_unique<RdmaResponder>(nic, session, request.connection);
    RdmaResponder* responder = owned.get();
    // The reply describes the NICs as they are when it is sent, and so stays in order with rkeys.
    const auto reply = [this, &nic, responder, respond](const Status& status) {
      ConnectRequest::Reply message;
      message.nics = nics_->describe();
      message.error = status.message();
      if (status.ok()) {
        message.to = responder->address();
        message.probe = nic.probeTarget();
        message.other_peers = control().server.sessionCount() - 1;
      }
      respond({}, message);
    };
    const Status added = session.addConnection(request.connection, std::move(owned));
    if (!added.ok()) return reply(added);
    responder->connect(request.from, reply);
  }

  Status grantRkeys(ServerSession& session, std::uint64_t region, RkeyRequest::Reply& keys) {
    const auto* buffer = static_cast<const RdmaBuffer*>(findBuffer(region));
    if (buffer == nullptr || buffer->perm == kLocalReadWrite) {
      return Status::NotFound("no such registration");
    }
    session.recordKeyGrant(RDMA, region);
    keys = buffer->remoteKeys();
    return {};
  }

  const std::shared_ptr<Verbs> verbs_;
  std::optional<OpenedDevices> opened_;  ///< Set only while the transport is being installed.
  bool opening_ = false;
  std::optional<NicSet> nics_;
  std::optional<EndpointCache> endpoint_cache_;
  std::uint32_t watch_count_ = 0;
  std::atomic<bool> warned_of_staging_{false};
};

}  // namespace
}  // namespace moonquake::rdma

namespace moonquake {

std::shared_ptr<Transport> makeRdmaTransport(std::shared_ptr<Verbs> verbs) {
  return std::make_shared<rdma::RdmaTransport>(verbs ? std::move(verbs) : Verbs::system());
}

}  // namespace moonquake
