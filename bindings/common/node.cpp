#include "bindings/common/node.h"

#include <algorithm>
#include <future>

#include "bindings/common/mappings.h"
#include "engine/system/forks.h"

namespace moonquake::bindings {
namespace {

constexpr Duration kInterruptPeriod = std::chrono::milliseconds(50);

Status interruptedStatus() { return Status::Unavailable("canceled: the call was interrupted"); }

void* pointerTo(std::uint64_t address) { return reinterpret_cast<void*>(address); }

/// The engine trusts its caller's addresses, and a wrong one would fault in a later transfer.
Status checkAccess(std::span<const Range> buffers, Cuda& cuda) {
  Mappings mappings;
  if (Status status = mappings.read(); !status.ok()) return status;
  for (const Range& buffer : buffers) {
    const bool engine_refuses = buffer.base == 0 || buffer.length == 0 || buffer.overflows();
    if (engine_refuses || mappings.cover(buffer) || cuda.find(buffer.base)) continue;
    return Status::InvalidArgument("cannot register " + buffer.describe() +
                                   ": this process cannot write to all of that memory");
  }
  return {};
}

}  // namespace

Status Node::start(const std::shared_ptr<Config>& config, EngineOptions options,
                   std::unique_ptr<Node>& node) {
  // Programs that were written for Mooncake expect its deadline: 30 s, and 1 ns for each byte.
  const bool has_deadline = config->values().contains("transfer_timeout");
  if (!has_deadline) config->set("transfer_timeout", "30s");
  Settings settings;
  if (Status status = parseSettings(*config, settings); !status.ok()) return status;
  auto started = std::make_unique<Node>(config, std::move(settings), Duration(has_deadline ? 0 : 1),
                                        std::move(options));
  Status status = started->engine_.startStatus();
  if (status.ok()) node = std::move(started);
  return status;
}

Node::Node(const std::shared_ptr<Config>& config, Settings settings, Duration time_per_byte,
           EngineOptions options)
    : settings_(std::move(settings)),
      time_per_byte_(time_per_byte),
      fork_depth_(forkDepth()),
      cuda_(options.cuda ? options.cuda : Cuda::system()),
      engine_(config, std::move(options)) {}

Status Node::checkProcess() const { return checkForkDepth(fork_depth_); }

Status Node::registerBuffers(std::span<const Range> buffers, const MemoryOptions& options) {
  if (Status status = checkAccess(buffers, *cuda_); !status.ok()) return status;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Status status =
        engine_.registerLocalMemory(pointerTo(buffers[i].base), buffers[i].length, options);
    if (status.ok()) continue;
    for (const Range& added : buffers.first(i))
      engine_.unregisterLocalMemory(pointerTo(added.base));
    return status;
  }
  return {};
}

Status Node::unregisterBuffers(std::span<const std::uint64_t> addresses) {
  Status first_error;
  for (const std::uint64_t address : addresses) {
    Status status = engine_.unregisterLocalMemory(pointerTo(address));
    if (first_error.ok()) first_error = std::move(status);
  }
  return first_error;
}

Status Node::submit(SegmentID segment, std::vector<Request>& requests,
                    const Notification* notification, BatchID& batch) {
  // No buffer is longer, and the engine refuses a request that is.
  constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 56;
  std::uint64_t bytes = 0;
  for (const Request& request : requests) {
    bytes = std::min(bytes + std::min(request.length, kMostBytes), kMostBytes);
  }
  const Duration timeout =
      settings_.transfer_timeout + time_per_byte_ * static_cast<Duration::rep>(bytes);
  for (Request& request : requests) {
    request.target_id = segment;
    if (request.timeout == Duration::zero()) request.timeout = timeout;
  }

  batch = engine_.allocateBatch(std::max<std::size_t>(requests.size(), 1));
  const Status status = notification != nullptr
                            ? engine_.submitTransfer(batch, requests, *notification)
                            : engine_.submitTransfer(batch, requests);
  if (!status.ok()) engine_.freeBatch(batch);
  return status;
}

Status Node::finish(BatchID batch, const Interrupted& interrupted) {
  std::optional<Status> result;
  while (!(result = engine_.waitTransferCompletion(batch, kInterruptPeriod))) {
    if (!interrupted || !interrupted()) continue;
    engine_.cancelTransfer(batch);
    engine_.waitTransferCompletion(batch);
    result = interruptedStatus();
    break;
  }
  engine_.freeBatch(batch);
  return *result;
}

Status Node::transfer(const std::string& peer, std::vector<Request> requests,
                      const Interrupted& interrupted) {
  SegmentID segment = 0;
  BatchID batch = 0;
  Status status = names_.find(peer, segment);
  if (status.ok()) status = submit(segment, requests, nullptr, batch);
  return status.ok() ? finish(batch, interrupted) : status;
}

Status Node::probe(const std::string& peer, const Interrupted& interrupted) {
  SegmentID segment = 0;
  if (Status status = names_.find(peer, segment); !status.ok()) return status;
  const auto promise = std::make_shared<std::promise<Status>>();
  std::future<Status> answer = promise->get_future();
  engine_.reopenSegment(segment, [promise](const Status& status) { promise->set_value(status); });
  while (answer.wait_for(kInterruptPeriod) != std::future_status::ready) {
    if (interrupted && interrupted()) return interruptedStatus();
  }
  return answer.get();
}

}  // namespace moonquake::bindings
