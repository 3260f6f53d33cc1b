#include "engine/transports/staging/bounce_buffer.h"

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/os/shared_file.h"
#include "engine/transports/staging/messages.h"
#include "engine/util/leak.h"

namespace moonquake::staging {
namespace {

// This bit separates bounce buffers from registrations, whose ids count up from 1. The other bits
// are random, so that no other session can guess the id.
constexpr std::uint64_t kBounceRegionBit = std::uint64_t{1} << 63;

}  // namespace

class BounceBufferAllocator::PinnedPages {
 public:
  PinnedPages(os::MemoryMapping pages, const EngineRuntime& runtime)
      : pages_(std::move(pages)), cuda_(runtime.gpus.cuda()) {
    const std::optional<int> gpu = runtime.gpus.firstOpen();
    if (!gpu) return;
    if (const Status status = cuda_->pin(*gpu, base(), kBounceBufferBytes); status.ok()) {
      pinned_on_gpu_ = gpu;
    } else {
      runtime.reporter.log(LogLevel::kWarning, "staging will be slow: " + status.message());
    }
  }
  ~PinnedPages() {
    if (pinned_on_gpu_) cuda_->unpin(*pinned_on_gpu_, base());
  }

  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;

  std::uint64_t base() const { return reinterpret_cast<std::uint64_t>(pages_.data()); }

 private:
  const os::MemoryMapping pages_;
  const std::shared_ptr<Cuda> cuda_;
  std::optional<int> pinned_on_gpu_;
};

BounceBufferAllocator::BounceBufferAllocator(const EngineRuntime& runtime,
                                             BuiltinTransport& transport)
    : runtime_(runtime), transport_(transport) {}

BounceBufferAllocator::~BounceBufferAllocator() {
  if (!transport_.leftBuffersPinned()) return;
  for (auto& [region, memory] : pages_by_region_) leak(std::move(memory));
}

Status BounceBufferAllocator::allocate(std::uint64_t region, std::uint64_t& base) {
  os::MemoryMapping pages;
  if (Status s = os::MemoryMapping::mapOwn(FileDescriptor(), kBounceBufferBytes, pages); !s.ok())
    return s;
  auto memory = std::make_unique<PinnedPages>(std::move(pages), runtime_);
  BufferDesc desc{
      .addr = memory->base(), .length = kBounceBufferBytes, .location = "*", .id = region};
  if (Status status = transport_.addMemoryBuffer(desc, {}); !status.ok()) return status;
  base = memory->base();
  pages_by_region_.emplace(region, std::move(memory));
  return {};
}

void BounceBufferAllocator::release(std::uint64_t region) {
  still_pinned_.push_back(region);
  for (const std::uint64_t each : std::exchange(still_pinned_, {})) {
    // The callback runs on the memory executor, or immediately.
    transport_.withdrawMemoryBuffer({.id = each}, [this, each](const Status& status) {
      if (!status.ok()) return still_pinned_.push_back(each);
      pages_by_region_.erase(each);
    });
  }
}

BounceBuffer::BounceBuffer(BounceBufferAllocator& allocator,
                           std::function<void(const Status&)> on_ready)
    : allocator_(allocator), region_(allocator.runtime_.env.random() | kBounceRegionBit) {
  auto on_allocated = lifetime_.guard(
      [this, on_ready = std::move(on_ready)](const Status& status, std::uint64_t base) {
        base_ = base;
        on_ready(status.withContext("cannot make a bounce buffer"));
      });
  allocator.runtime_.memory.post([&allocator, region = region_, on_allocated] {
    std::uint64_t base = 0;
    const Status status = allocator.allocate(region, base);
    allocator.runtime_.network.post([on_allocated, status, base] { on_allocated(status, base); });
  });
}

BounceBuffer::~BounceBuffer() {
  allocator_.runtime_.memory.post(
      [&allocator = allocator_, region = region_] { allocator.release(region); });
}

}  // namespace moonquake::staging
