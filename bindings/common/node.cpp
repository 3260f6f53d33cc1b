#include "bindings/common/node.h"

#include <algorithm>

#include "bindings/common/mappings.h"
#include "bindings/common/transfer.h"
#include "engine/system/forks.h"

namespace moonquake::bindings {
namespace {

// Nobody closes a name, and each holds a handle and its connections.
constexpr std::size_t kMostNames = 4096;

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
  Settings settings;
  if (Status status = parseSettings(*config, settings); !status.ok()) return status;
  auto started = std::make_unique<Node>(config, std::move(settings), std::move(options));
  Status status = started->engine_.startStatus();
  if (status.ok()) node = std::move(started);
  return status;
}

Node::Node(const std::shared_ptr<Config>& config, Settings settings, EngineOptions options)
    : settings_(std::move(settings)),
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

Status Node::transfer(const std::string& peer, std::vector<Request> requests,
                      const Interrupted& interrupted) {
  Transfer transfer(engine_, settings_, targetNamed(peer), std::move(requests), std::nullopt,
                    Transfer::Manner::kAwaited);
  return transfer.await(interrupted);
}

Status Node::probe(const std::string& peer, const Interrupted& interrupted) {
  return targetNamed(peer)->open()->await(interrupted).status;
}

Status Node::notify(Target& target, const Notification& notification) {
  const std::shared_ptr<const View> view = target.view();
  const TimePoint begun = now();
  Status status = engine_.sendNotification(view->handle(), notification);
  if (status.code() != Status::Code::kUnavailable) return status;
  for (int answers = 1;; ++answers) {
    const std::shared_ptr<const View> fresh = target.lookUp(now())->await(nullptr).view;
    if (!fresh || fresh->sameProcessAs(*view)) return status;
    // If the successor is older than the call, its predecessor cannot have had the notification.
    const View::Age age = fresh->ageOfProcess(begun);
    if (age == View::Age::kNewer) return status;
    if (age == View::Age::kOlder || answers == View::kMostAnswers) {
      return engine_.sendNotification(fresh->handle(), notification);
    }
  }
}

std::shared_ptr<Target> Node::targetNamed(const std::string& name) {
  const Lock lock(mutex_);
  auto entry = known_.find(name);
  if (entry == known_.end()) {
    if (known_.size() == kMostNames) {
      known_.erase(std::ranges::min_element(
          known_, {}, [](const auto& candidate) { return candidate.second.last_use; }));
    }
    entry = known_.emplace(name, Known{std::make_shared<Target>(engine_, name)}).first;
  }
  entry->second.last_use = ++uses_;
  return entry->second.target;
}

}  // namespace moonquake::bindings
