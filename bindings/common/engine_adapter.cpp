#include "bindings/common/engine_adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <optional>
#include <utility>

#include "bindings/common/writable_mappings.h"
#include "engine/platform/os/fork_depth.h"

namespace moonquake::bindings {
namespace {

constexpr Duration kInterruptPollInterval = std::chrono::milliseconds(50);

Status interruptedStatus() { return Status::Unavailable("canceled: the call was interrupted"); }

void* pointerTo(std::uint64_t address) { return reinterpret_cast<void*>(address); }

/// Calls `start` with a completion callback, and waits for that callback or for an interruption.
Status awaitCall(const InterruptCheck& interrupted,
                 const std::function<void(StatusCallback)>& start) {
  const auto promise = std::make_shared<std::promise<Status>>();
  std::future<Status> result = promise->get_future();
  start([promise](const Status& status) { promise->set_value(status); });
  while (result.wait_for(kInterruptPollInterval) != std::future_status::ready) {
    if (interrupted && interrupted()) return interruptedStatus();
  }
  return result.get();
}

/// The engine trusts its caller's addresses, and a wrong one would fault in a later transfer.
Status checkAccess(std::span<const AddressRange> buffers, Cuda& cuda) {
  WritableMappings mappings;
  if (Status status = mappings.open(); !status.ok()) return status;
  for (const AddressRange& buffer : buffers) {
    const bool engine_rejects = buffer.base == 0 || buffer.length == 0 || buffer.overflows();
    if (engine_rejects || mappings.contains(buffer) || cuda.find(buffer.base)) continue;
    return Status::InvalidArgument("cannot register " + buffer.describe() +
                                   ": this process cannot write to all of that memory");
  }
  return {};
}

}  // namespace

Status EngineAdapter::start(const std::shared_ptr<Config>& config, EngineOptions options,
                            std::unique_ptr<EngineAdapter>& adapter) {
  // Programs written for Mooncake expect its timeout, which is 30 s plus 1 ns for each byte.
  const bool has_deadline = config->values().contains("transfer_timeout");
  if (!has_deadline) config->set("transfer_timeout", "30s");
  EngineSettings settings;
  if (Status status = parseSettings(*config, settings); !status.ok()) return status;
  auto started = std::make_unique<EngineAdapter>(
      config, std::move(settings), Duration(has_deadline ? 0 : 1), std::move(options));
  Status status = started->engine_.startStatus();
  if (status.ok()) adapter = std::move(started);
  return status;
}

EngineAdapter::EngineAdapter(const std::shared_ptr<Config>& config, EngineSettings settings,
                             Duration time_per_byte, EngineOptions options)
    : settings_(std::move(settings)),
      time_per_byte_(time_per_byte),
      fork_depth_(forkDepth()),
      cuda_(options.cuda ? options.cuda : Cuda::system()),
      engine_(config, std::move(options)) {}

Status EngineAdapter::checkNotForked() const { return checkForkDepth(fork_depth_); }

Status EngineAdapter::registerBuffers(std::span<const AddressRange> buffers,
                                      const MemoryOptions& options, bool* overlapped) {
  if (Status status = checkAccess(buffers, *cuda_); !status.ok()) return status;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Status status =
        engine_.registerLocalMemory(pointerTo(buffers[i].base), buffers[i].length, options);
    if (status.ok()) continue;
    if (overlapped != nullptr && status.code() == Status::Code::kInvalidArgument) {
      *overlapped = overlapsRegistration(buffers[i]);
    }
    for (const AddressRange& added : buffers.first(i))
      engine_.unregisterLocalMemory(pointerTo(added.base));
    return status;
  }
  return {};
}

bool EngineAdapter::overlapsRegistration(const AddressRange& range) {
  SegmentInfo local_info;
  if (range.length == 0 || range.overflows()) return false;
  engine_.getSegmentInfo(LOCAL_SEGMENT_ID, local_info);
  return std::ranges::any_of(local_info.buffers, [&range](const SegmentInfo::Buffer& buffer) {
    return buffer.base < range.end() && range.base < buffer.base + buffer.length;
  });
}

Status EngineAdapter::unregisterBuffers(std::span<const std::uint64_t> addresses) {
  Status first_error;
  for (const std::uint64_t address : addresses) {
    Status status = engine_.unregisterLocalMemory(pointerTo(address));
    if (first_error.ok()) first_error = std::move(status);
  }
  return first_error;
}

Duration EngineAdapter::timeoutFor(std::uint64_t bytes) const {
  // The cap prevents an overflow. No buffer is this long, and the engine refuses a request that is.
  constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 56;
  return settings_.transfer_timeout +
         time_per_byte_ * static_cast<Duration::rep>(std::min(bytes, kMaxBytes));
}

Status EngineAdapter::submit(const std::vector<Request>& requests, const Notification* notification,
                             BatchID& batch) {
  batch = engine_.allocateBatch(std::max<std::size_t>(requests.size(), 1));
  const Status status = notification != nullptr
                            ? engine_.submitTransfer(batch, requests, *notification)
                            : engine_.submitTransfer(batch, requests);
  if (!status.ok()) engine_.freeBatch(batch);
  return status;
}

Status EngineAdapter::waitAndFree(BatchID batch, const InterruptCheck& interrupted) {
  std::optional<Status> result;
  while (!(result = engine_.waitTransferCompletion(batch, kInterruptPollInterval))) {
    if (!interrupted || !interrupted()) continue;
    engine_.cancelTransfer(batch);
    engine_.waitTransferCompletion(batch);
    result = interruptedStatus();
    break;
  }
  engine_.freeBatch(batch);
  return *result;
}

Status EngineAdapter::probe(SegmentID segment, Duration timeout,
                            const InterruptCheck& interrupted) {
  return awaitCall(interrupted, [&](StatusCallback done) {
    engine_.reopenSegment(segment, std::move(done), timeout);
  });
}

Status EngineAdapter::findFirstBuffer(SegmentID segment, std::uint64_t& address,
                                      const InterruptCheck& interrupted) {
  SegmentInfo info;
  Status status = awaitCall(
      interrupted, [&](StatusCallback done) { engine_.refreshSegment(segment, std::move(done)); });
  if (status.ok()) status = engine_.getSegmentInfo(segment, info);
  std::erase_if(info.buffers, [](const auto& buffer) { return buffer.perm == kLocalReadWrite; });
  const auto first = std::ranges::min_element(info.buffers, {}, &SegmentInfo::Buffer::since);
  address = first == info.buffers.end() ? 0 : first->base;
  return status;
}

Status EngineAdapter::warmUp(SegmentID segment, const InterruptCheck& interrupted) {
  std::vector<Request> read = {
      {.opcode = Request::READ, .target_id = segment, .length = 1, .timeout = timeoutFor(1)}};
  Status status = findFirstBuffer(segment, read[0].target_offset, interrupted);
  if (!status.ok() || read[0].target_offset == 0) return status;
  status = allocateBuffer(1, kLocalReadWrite, read[0].source);
  if (!status.ok()) return status;
  BatchID batch = 0;
  status = submit(read, nullptr, batch);
  if (status.ok()) status = waitAndFree(batch, interrupted);
  const Status freed = freeBuffer(read[0].source);
  return status.ok() ? freed : status;
}

Status EngineAdapter::fence(const std::string& peer, const InterruptCheck& interrupted) {
  return awaitCall(interrupted,
                   [&](StatusCallback done) { engine_.fencePeer(peer, std::move(done)); });
}

Status EngineAdapter::allocateBuffer(std::size_t length, Permission permission, void*& address) {
  void* memory = nullptr;
  if (Status status = engine_.allocateLocalMemory(&memory, length); !status.ok()) return status;
  if (Status status = engine_.registerLocalMemory(memory, length, permission); !status.ok()) {
    engine_.freeLocalMemory(memory);
    return status;
  }
  const MutexLock lock(mutex_);
  allocated_.insert(address = memory);
  return {};
}

Status EngineAdapter::freeBuffer(void* address) {
  if (const MutexLock lock(mutex_); allocated_.erase(address) == 0) {
    return Status::NotFound(
        fmt::format("{} is no managed buffer: it was freed, or never allocated", address));
  }
  Status status = engine_.unregisterLocalMemory(address);
  // The caller may have unregistered the buffer already.
  if (status.ok() || status.code() == Status::Code::kNotFound) {
    status = engine_.freeLocalMemory(address);
  }
  const MutexLock lock(mutex_);
  if (!status.ok()) allocated_.insert(address);
  return status;
}

}  // namespace moonquake::bindings
