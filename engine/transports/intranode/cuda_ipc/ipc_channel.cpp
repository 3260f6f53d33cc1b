#include "engine/transports/intranode/cuda_ipc/ipc_channel.h"

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"

namespace moonquake::ipc {
namespace {

// A batch is bounded because aborting a task or unregistering its memory may have to wait for one.
constexpr std::uint64_t kBytesPerBatch = 64 << 20;
constexpr std::size_t kCopiesPerBatch = 8192;
constexpr std::size_t kMaxBatches = 2;
constexpr Duration kMapRetryInterval = std::chrono::seconds(1);

}  // namespace

/// Counts a batch as in progress on its imported regions only while the GPU runs it, so that their
/// owner never waits for a batch that is still in our queues.
class IpcChannel::ImportInUseGate final : public GpuCopyGate {
 public:
  void add(const std::shared_ptr<const IpcImportedRegion>& imported) {
    if (std::find(imports_.rbegin(), imports_.rend(), imported) == imports_.rend()) {
      imports_.push_back(imported);
    }
  }
  bool revoked() const { return revoked_; }

  bool begin() override {
    while (begun_ < imports_.size() && imports_[begun_]->beginCopy(kKind)) ++begun_;
    if (begun_ == imports_.size()) return true;
    end();
    revoked_ = true;
    return false;
  }

  void end() override {
    while (begun_ > 0) revoked_ = !imports_[--begun_]->endCopy(kKind) || revoked_;
  }

 private:
  static constexpr intranode::CopyAbortability kKind = intranode::CopyAbortability::kUnstoppable;

  std::vector<std::shared_ptr<const IpcImportedRegion>> imports_;
  std::size_t begun_ = 0;
  bool revoked_ = false;
};

/// One batch of copies on one GPU. PeerChannel treats it as a connection.
struct IpcChannel::InFlightCopies final : DataConnection {
  InFlightCopies(const EngineRuntime& runtime, int gpu_index)
      : DataConnection(0), gpu(gpu_index), copier(runtime.gpus, runtime.network) {}

  const int gpu;
  bool started = false;
  std::uint64_t bytes = 0;
  std::vector<CudaCopy> copies;
  const std::shared_ptr<ImportInUseGate> permit = std::make_shared<ImportInUseGate>();
  GpuCopier copier;
};

IpcChannel::IpcChannel(const EngineRuntime& runtime, Peer& peer)
    : IntranodeChannel(runtime, peer, NVLINK),
      next_start_(runtime.network, [this] { startLastBatch(); }) {}

IpcChannel::~IpcChannel() = default;

Status IpcChannel::makeImportedRegion(intranode::ImportedRegion::Params params,
                                      const FileDescriptor&,
                                      std::shared_ptr<const intranode::ImportedRegion>& imported) {
  IpcRegionHandle region_handle;
  if (!wire::decode(params.info.key, region_handle))
    return Status::InvalidArgument("the exported region has no IPC handle");
  imported =
      std::make_shared<IpcImportedRegion>(std::move(params), region_handle, runtime().memory);
  return {};
}

bool IpcChannel::copyNextSlice(const std::shared_ptr<const intranode::ImportedRegion>& region) {
  const auto imported = std::static_pointer_cast<const IpcImportedRegion>(region);
  Attempt& attempt = *nextSlice()->attempt;
  const int gpu = attempt.buffer->gpu;
  const IpcImportedRegion::PerGpuMapping& per_gpu = imported->mappingFor(gpu);
  if (!per_gpu.mapping) {
    if (runtime().env.now() < per_gpu.retry_at) {
      failAttempt(attempt, {FailureReason::kTransport, per_gpu.open_error.message()});
    } else {
      startMapping(imported, gpu);
      postpone();
    }
    return true;
  }
  InFlightCopies* batch = batchFor(gpu);
  if (batch == nullptr) return false;

  const Slice& slice = takeSlice(*batch, kBytesPerBatch - batch->bytes);
  const auto local = reinterpret_cast<std::uint64_t>(slice.local());
  const std::uint64_t remote = per_gpu.mapping->base() + imported->regionHandle().offset +
                               (slice.remote() - imported->info().base);
  batch->copies.push_back(slice.isWrite() ? CudaCopy{remote, local, slice.length}
                                          : CudaCopy{local, remote, slice.length});
  batch->bytes += slice.length;
  batch->permit->add(imported);
  next_start_.schedule();
  return true;
}

void IpcChannel::startMapping(const std::shared_ptr<const IpcImportedRegion>& imported, int gpu) {
  if (std::exchange(imported->mappingFor(gpu).opening, true)) return;
  // The callback holds the region weakly, or it would keep a dead session's socket open.
  const auto on_mapped =
      lifetime_.guard([this, weak = std::weak_ptr(imported), gpu](
                          const Status& status, std::shared_ptr<const IpcMapping> mapped) {
        if (const auto alive = weak.lock()) {
          alive->mappingFor(gpu) = {std::move(mapped), false, status,
                                    runtime().env.now() + kMapRetryInterval};
        } else {
          runtime().memory.post([unused = std::move(mapped)] {});
        }
        resumePostponed();
      });
  runtime().memory.post([&engine_runtime = runtime(), region_handle = imported->regionHandle(), gpu,
                         on_mapped] {
    std::shared_ptr<const IpcMapping> mapping;
    const Status status = IpcMapping::open(engine_runtime.gpus.cuda(), gpu, region_handle, mapping);
    engine_runtime.network.post([on_mapped, status, mapping = std::move(mapping)]() mutable {
      on_mapped(status, std::move(mapping));
    });
  });
}

IpcChannel::InFlightCopies* IpcChannel::batchFor(int gpu) {
  if (!batches_.empty()) {
    InFlightCopies& last = *batches_.back();
    if (!last.started && last.gpu == gpu && last.bytes < kBytesPerBatch &&
        last.copies.size() < kCopiesPerBatch) {
      return &last;
    }
  }
  startLastBatch();
  const auto same_gpu = [gpu](const auto& batch) { return batch->gpu == gpu; };
  if (std::cmp_equal(std::ranges::count_if(batches_, same_gpu), kMaxBatches)) return nullptr;
  return batches_.emplace_back(std::make_unique<InFlightCopies>(runtime(), gpu)).get();
}

void IpcChannel::startLastBatch() {
  if (batches_.empty() || std::exchange(batches_.back()->started, true)) return;
  InFlightCopies& batch = *batches_.back();
  batch.copier.submit(
      batch.gpu, std::move(batch.copies),
      [this, &batch](const Status& status) { onBatchDone(batch, status); }, batch.permit);
}

void IpcChannel::onBatchDone(InFlightCopies& batch, const Status& status) {
  // The slices are queued again, and each then finds out why its region became invalid.
  if (batch.permit->revoked()) {
    return closeIf([&batch](const DataConnection& other) { return &other == &batch; },
                   "an imported region was revoked");
  }
  for (const Slice& slice : std::exchange(batch.in_flight, {})) {
    if (status.ok()) {
      slice.complete();
    } else {
      failAttempt(*slice.attempt, {FailureReason::kTransport, status.message()});
      slice.attempt->onSliceReturned();
    }
  }
  std::erase_if(batches_, [&batch](const auto& other) { return other.get() == &batch; });
  advance();
}

void IpcChannel::closeIf(const ConnectionPredicate& predicate, const std::string& why) {
  // The newest batch is closed first, so that none starts while we wait for the one before it.
  for (std::size_t remaining = batches_.size(); remaining > 0; --remaining) {
    auto& batch = batches_[remaining - 1];
    if (predicate(*batch)) closeAndRequeue(std::move(batch), why);
  }
  std::erase(batches_, nullptr);
}

void IpcChannel::onSessionClosed() {
  closeIf([](const DataConnection&) { return true; }, "the session ended");
  IntranodeChannel::onSessionClosed();
}

}  // namespace moonquake::ipc
