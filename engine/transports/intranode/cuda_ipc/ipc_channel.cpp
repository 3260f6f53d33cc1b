#include "engine/transports/intranode/cuda_ipc/ipc_channel.h"

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"

namespace moonquake::ipc {
namespace {

// Whoever stops a task or takes its memory back may have to wait for a batch.
constexpr std::uint64_t kBytesPerBatch = 64 << 20;
constexpr std::size_t kCopiesPerBatch = 8192;
constexpr std::size_t kMaxBatches = 2;
constexpr Duration kMapAgainAfter = std::chrono::seconds(1);

}  // namespace

/// The owner waits for a batch only while the GPU has it, and not while it is in our queues.
class IpcLane::Permit final : public CopyPermit {
 public:
  void add(const std::shared_ptr<const IpcGrant>& grant) {
    if (std::find(grants_.rbegin(), grants_.rend(), grant) == grants_.rend()) {
      grants_.push_back(grant);
    }
  }
  bool lapsed() const { return lapsed_; }

  bool begin() override {
    while (begun_ < grants_.size() && grants_[begun_]->begin(kKind)) ++begun_;
    if (begun_ == grants_.size()) return true;
    end();
    lapsed_ = true;
    return false;
  }

  void end() override {
    while (begun_ > 0) lapsed_ = !grants_[--begun_]->end(kKind) || lapsed_;
  }

 private:
  static constexpr nearby::CopyKind kKind = nearby::CopyKind::kUnstoppable;

  std::vector<std::shared_ptr<const IpcGrant>> grants_;
  std::size_t begun_ = 0;
  bool lapsed_ = false;
};

struct IpcLane::Batch final : Carrier {
  Batch(const Runtime& runtime, int its_gpu)
      : Carrier(0), gpu(its_gpu), copier(runtime.gpus, runtime.network) {}

  const int gpu;
  bool started = false;
  std::uint64_t bytes = 0;
  std::vector<CudaCopy> copies;
  const std::shared_ptr<Permit> permit = std::make_shared<Permit>();
  GpuCopier copier;
};

IpcLane::IpcLane(const Runtime& runtime, Peer& peer)
    : NearbyLane(runtime, peer, NVLINK), start_(runtime.network, [this] { start(); }) {}

IpcLane::~IpcLane() = default;

Status IpcLane::open(nearby::Grant::Basis basis, const os::Descriptor&,
                     std::shared_ptr<const nearby::Grant>& grant) {
  Key key;
  if (!wire::decode(basis.terms.key, key)) return Status::InvalidArgument("the loan has no handle");
  grant = std::make_shared<IpcGrant>(std::move(basis), key, runtime().memory);
  return {};
}

bool IpcLane::move(const std::shared_ptr<const nearby::Grant>& any_grant) {
  const auto grant = std::static_pointer_cast<const IpcGrant>(any_grant);
  Job& job = *next()->job;
  const int gpu = job.buffer->gpu;
  const IpcGrant::View& view = grant->view(gpu);
  if (!view.mapping) {
    if (runtime().env.now() < view.retry_at) {
      doom(job, {FailureReason::kTransport, view.refusal.message()});
    } else {
      map(grant, gpu);
      postpone();
    }
    return true;
  }
  Batch* batch = batchFor(gpu);
  if (batch == nullptr) return false;

  const Slice& slice = load(*batch, kBytesPerBatch - batch->bytes);
  const auto here = reinterpret_cast<std::uint64_t>(slice.local());
  const std::uint64_t there =
      view.mapping->base() + grant->key().offset + (slice.remote() - grant->terms().base);
  batch->copies.push_back(slice.writes() ? CudaCopy{there, here, slice.length}
                                         : CudaCopy{here, there, slice.length});
  batch->bytes += slice.length;
  batch->permit->add(grant);
  start_.schedule();
  return true;
}

void IpcLane::map(const std::shared_ptr<const IpcGrant>& grant, int gpu) {
  if (std::exchange(grant->view(gpu).opening, true)) return;
  // The grant is not kept meanwhile, or it would keep a dead session's socket open.
  const auto finish =
      lifetime_.guard([this, weak = std::weak_ptr(grant), gpu](
                          const Status& status, std::shared_ptr<const Mapping> made) {
        if (const auto held = weak.lock()) {
          held->view(gpu) = {std::move(made), false, status, runtime().env.now() + kMapAgainAfter};
        } else {
          runtime().memory.post([unused = std::move(made)] {});
        }
        resumePostponed();
      });
  runtime().memory.post([&shared = runtime(), key = grant->key(), gpu, finish] {
    std::shared_ptr<const Mapping> mapping;
    const Status status = Mapping::open(shared.gpus.cuda(), gpu, key, mapping);
    shared.network.post([finish, status, mapping = std::move(mapping)]() mutable {
      finish(status, std::move(mapping));
    });
  });
}

IpcLane::Batch* IpcLane::batchFor(int gpu) {
  if (!batches_.empty()) {
    Batch& last = *batches_.back();
    if (!last.started && last.gpu == gpu && last.bytes < kBytesPerBatch &&
        last.copies.size() < kCopiesPerBatch) {
      return &last;
    }
  }
  start();
  const auto same_gpu = [gpu](const auto& batch) { return batch->gpu == gpu; };
  if (std::cmp_equal(std::ranges::count_if(batches_, same_gpu), kMaxBatches)) return nullptr;
  return batches_.emplace_back(std::make_unique<Batch>(runtime(), gpu)).get();
}

void IpcLane::start() {
  if (batches_.empty() || std::exchange(batches_.back()->started, true)) return;
  Batch& batch = *batches_.back();
  batch.copier.start(
      batch.gpu, std::move(batch.copies),
      [this, &batch](const Status& status) { finish(batch, status); }, batch.permit);
}

void IpcLane::finish(Batch& batch, const Status& status) {
  // Each slice then learns for itself what has become of its grant.
  if (batch.permit->lapsed()) {
    return closeIf([&batch](const Carrier& other) { return &other == &batch; },
                   "a grant has lapsed");
  }
  for (const Slice& slice : std::exchange(batch.in_flight, {})) {
    if (status.ok()) {
      slice.job->sliceLanded(slice.length);
    } else {
      doom(*slice.job, {FailureReason::kTransport, status.message()});
      slice.job->sliceReturned();
    }
  }
  std::erase_if(batches_, [&batch](const auto& other) { return other.get() == &batch; });
  advance();
}

void IpcLane::closeIf(const CarrierTest& test, const std::string& why) {
  // Last first, so that none starts while we wait for the one before it.
  for (std::size_t left = batches_.size(); left > 0; --left) {
    auto& batch = batches_[left - 1];
    if (test(*batch)) retire(std::move(batch), why);
  }
  std::erase(batches_, nullptr);
}

void IpcLane::onSessionClosed() {
  closeIf([](const Carrier&) { return true; }, "the session ended");
  NearbyLane::onSessionClosed();
}

}  // namespace moonquake::ipc
