#include "engine/transports/staging/bounce_buffer.h"

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/os/shared_file.h"
#include "engine/transports/staging/messages.h"
#include "engine/util/leak.h"

namespace moonquake::staging {
namespace {

// Registrations count up from 1. The rest is drawn, so that no other session can name the stage.
constexpr std::uint64_t kStageRegionBit = std::uint64_t{1} << 63;

}  // namespace

class StageStore::Memory {
 public:
  Memory(os::Mapping pages, const Runtime& runtime)
      : pages_(std::move(pages)), cuda_(runtime.gpus.cuda()) {
    const std::optional<int> gpu = runtime.gpus.any();
    if (!gpu) return;
    if (const Status status = cuda_->pin(*gpu, base(), kStageBytes); status.ok()) {
      pinned_by_ = gpu;
    } else {
      runtime.reporter.log(LogLevel::kWarning, "staging will be slow: " + status.message());
    }
  }
  ~Memory() {
    if (pinned_by_) cuda_->unpin(*pinned_by_, base());
  }

  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  std::uint64_t base() const { return reinterpret_cast<std::uint64_t>(pages_.data()); }

 private:
  const os::Mapping pages_;
  const std::shared_ptr<Cuda> cuda_;
  std::optional<int> pinned_by_;
};

StageStore::StageStore(const Runtime& runtime, NetTransport& transport)
    : runtime_(runtime), transport_(transport) {}

StageStore::~StageStore() {
  if (!transport_.leftBuffersPinned()) return;
  for (auto& [region, memory] : memory_) leak(std::move(memory));
}

Status StageStore::add(std::uint64_t region, std::uint64_t& base) {
  os::Mapping pages;
  if (Status s = os::Mapping::ofOwn(os::Descriptor(), kStageBytes, pages); !s.ok()) return s;
  auto memory = std::make_unique<Memory>(std::move(pages), runtime_);
  BufferDesc desc{.addr = memory->base(), .length = kStageBytes, .location = "*", .id = region};
  if (Status status = transport_.addMemoryBuffer(desc, {}); !status.ok()) return status;
  base = memory->base();
  memory_.emplace(region, std::move(memory));
  return {};
}

void StageStore::drop(std::uint64_t region) {
  still_pinned_.push_back(region);
  for (const std::uint64_t each : std::exchange(still_pinned_, {})) {
    // This answers on the memory executor, or at once.
    transport_.withdrawMemoryBuffer({.id = each}, [this, each](const Status& status) {
      if (!status.ok()) return still_pinned_.push_back(each);
      memory_.erase(each);
    });
  }
}

Stage::Stage(StageStore& store, std::function<void(const Status&)> on_ready)
    : store_(store), region_(store.runtime_.env.random() | kStageRegionBit) {
  auto finish = lifetime_.guard(
      [this, on_ready = std::move(on_ready)](const Status& status, std::uint64_t base) {
        base_ = base;
        on_ready(status.withContext("cannot make a stage"));
      });
  store.runtime_.memory.post([&store, region = region_, finish] {
    std::uint64_t base = 0;
    const Status status = store.add(region, base);
    store.runtime_.network.post([finish, status, base] { finish(status, base); });
  });
}

Stage::~Stage() {
  store_.runtime_.memory.post([&store = store_, region = region_] { store.drop(region); });
}

}  // namespace moonquake::staging
