#include "engine/core/resolver.h"

#include <fmt/core.h>

#include <algorithm>

namespace moonquake {
namespace {

constexpr Duration kLongestTimeout = std::chrono::hours(24 * 365);

bool permits(Permission perm, Request::OpCode opcode) {
  return perm == kGlobalReadWrite || (perm == kGlobalReadOnly && opcode == Request::READ);
}

/// Of two ranges of one length.
bool overlapInPart(const Range& a, const Range& b) {
  return a.base != b.base && std::max(a.base, b.base) - std::min(a.base, b.base) < a.length;
}

TransportMask prospectsOf(const RegionMatch& region) {
  return region.transports | (region.gaining ? maskOf(RDMA) | maskOf(TCP) : 0);
}

TransportMask candidatesFor(const Handle& handle, const RegionMatch& local,
                            const RegionMatch& remote) {
  const TransportMask common = (local.transports | local.source_only) & remote.transports;
  // Within one process shared memory has nothing to add.
  if (handle.local()) return common == maskOf(SHM) ? common : common & ~maskOf(SHM);
  return handle.peer()->nearby ? common : common & ~kSameHostTransports;
}

Status queueIsFull(const PeerRef& peer, std::span<const Task> admitted, std::uint32_t limit) {
  const auto same_peer = [&peer](const Task& task) { return task.route.peer.get() == &peer; };
  if (std::ranges::count_if(admitted, same_peer) == limit) {
    return Status::InvalidArgument(fmt::format(
        "one submission has more tasks for {} than max_pending_tasks ({})", peer.name, limit));
  }
  return Status::TooManyRequests(
      fmt::format("the queue for {} is full, at max_pending_tasks ({}); poll, and submit again",
                  peer.name, limit));
}

Status checkShape(const Request& request) {
  if (request.opcode != Request::READ && request.opcode != Request::WRITE) {
    return Status::InvalidArgument("its opcode is neither READ nor WRITE");
  }
  if (request.priority < PRIO_HIGH || request.priority > PRIO_LOW) {
    return Status::InvalidArgument("its priority is none of PRIO_HIGH, PRIO_MEDIUM and PRIO_LOW");
  }
  if (request.transport_hint != UNSPEC && !isKnown(request.transport_hint)) {
    return Status::InvalidArgument("its transport_hint is no transport");
  }
  if (request.timeout < Duration::zero()) return Status::InvalidArgument("its timeout is negative");
  if (rangeOf(request.source, request.length).overflows() ||
      Range{request.target_offset, request.length}.overflows()) {
    return Status::InvalidArgument("its range overflows the address space");
  }
  return {};
}

}  // namespace

Status Resolver::admit(std::span<const Request> requests, std::vector<Task>& tasks) const {
  const TimePoint now = runtime_.env.now();
  const std::uint32_t limit = runtime_.settings.max_pending_tasks;
  tasks.reserve(requests.size());
  for (const Request& request : requests) {
    Task task;
    Status status = prepare(request, now, task);
    if (status.ok() && ++task.route.peer->unfinished_tasks > limit) {
      release(task);
      status = queueIsFull(*task.route.peer, tasks, limit);
    }
    if (!status.ok()) {
      const std::size_t number = tasks.size();
      std::ranges::for_each(std::exchange(tasks, {}), release);
      return status.withContext(fmt::format("request {}", number));
    }
    tasks.push_back(std::move(task));
  }
  return {};
}

Status Resolver::prepare(const Request& request, TimePoint now, Task& task) const {
  if (Status status = checkShape(request); !status.ok()) return status;
  if (Status status = segments_.find(request.target_id, task.handle); !status.ok()) return status;
  task.request = request;
  task.removals_seen = registry_.removals();
  task.route.peer = task.handle->peer();
  task.route.identity = task.handle->identity();
  task.submitted = now;
  const bool own_timeout = request.timeout > Duration::zero();
  task.deadline = now + (own_timeout ? std::min(request.timeout, kLongestTimeout)
                                     : runtime_.settings.transfer_timeout);
  if (request.length == 0) return {};

  RegionMatch local;
  if (Status status = registry_.find(task.localRange(), local); !status.ok()) {
    return status.withContext("source");
  }
  task.route.local_region = local.id;
  return resolveRemote(task, local).withContext("target");
}

Status Resolver::resolveRemote(Task& task, const RegionMatch& local) const {
  RegionMatch remote;
  if (task.handle->local()) {
    if (Status status = registry_.find(task.remoteRange(), remote); !status.ok()) return status;
    if (overlapInPart(task.localRange(), task.remoteRange()))
      return Status::InvalidArgument("it overlaps the source in part");
  } else {
    std::optional<RegionInfo> region;
    if (Status status = task.handle->find(task.remoteRange(), region); !status.ok()) return status;
    if (!region) return {};
    if (!permits(region->perm, task.request.opcode)) {
      task.failure = {FailureReason::kDenied, region->perm == kGlobalReadOnly
                                                  ? "the peer's buffer is read-only"
                                                  : "the peer's buffer is for its own use only"};
      return {};
    }
    remote = {region->id, region->transports, region->gaining, region->staged};
    // Or the handle would stay on a lesser transport for as long as that one worked.
    if (region->gaining && task.handle->takeRefreshTurn(runtime_.env.now())) {
      segments_.refresh(task.handle, task.deadline, [](const Failure&, const Description&) {});
    }
  }
  task.route.remote_region = remote.id;
  task.route.staged_here = local.staged;
  task.route.staged_there = remote.staged;
  task.candidates = candidatesFor(*task.handle, local, remote);
  if (!task.handle->local())
    task.awaited = prospectsOf(local) & prospectsOf(remote) & ~task.candidates;
  // With no transport in common a refresh may help: the peer may have gained one since.
  if (task.candidates != 0 || task.handle->local()) task.phase = Task::Phase::kReady;
  return {};
}

Failure Resolver::resolveAfterRefresh(Task& task, const Description& seen) const {
  RegionMatch local;
  if (!registry_.find(task.localRange(), local).ok() || local.id != task.route.local_region) {
    return unregisteredFailure();
  }
  if (Status status = resolveRemote(task, local); !status.ok()) {
    return {FailureReason::kOutOfRange, status.message()};
  }
  if (task.failure || task.phase == Task::Phase::kReady) return task.failure;

  const auto after =
      std::ranges::upper_bound(seen.regions, task.request.target_offset, {}, &RegionInfo::base);
  const RegionInfo* now_there = after == seen.regions.begin() ? nullptr : &*std::prev(after);
  if (now_there != nullptr &&
      !Range{now_there->base, now_there->length}.contains(task.remoteRange())) {
    now_there = nullptr;
  }
  const std::uint64_t pinned = task.route.remote_region;
  if (now_there == nullptr && pinned == 0) {
    return {FailureReason::kOutOfRange,
            fmt::format("{} are not registered at the peer", task.remoteRange().describe())};
  }
  // What is there now has replaced something that the handle knew.
  if (now_there == nullptr || now_there->id != pinned) return withdrawnByPeerFailure();
  task.phase = Task::Phase::kReady;
  return {};
}

bool Resolver::stillRegistered(Task& task) const {
  const std::uint64_t removals = registry_.removals();
  if (removals == task.removals_seen) return true;
  const auto holds = [this](const Range& range, std::uint64_t id) {
    RegionMatch match;
    return registry_.find(range, match).ok() && match.id == id;
  };
  if (!holds(task.localRange(), task.route.local_region)) return false;
  if (task.handle->local() && !holds(task.remoteRange(), task.route.remote_region)) return false;
  task.removals_seen = removals;
  return true;
}

}  // namespace moonquake
