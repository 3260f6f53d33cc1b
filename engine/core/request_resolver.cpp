#include "engine/core/request_resolver.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/named_segment_call.h"
#include "engine/transports/common/attempt.h"

namespace moonquake {
namespace {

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
  const auto same_peer = [&peer](const Task& task) {
    return task.route.peer == &peer && task.call == nullptr;
  };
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

bool holds(const Range& region, std::uint64_t address, std::uint64_t length) {
  const std::uint64_t offset = address - region.base;
  return offset < region.length && length - 1 < region.length - offset;
}

/// Whether the request differs from the task's only in its place within the buffers that have been
/// found for that: both, or for a task by name the local one.
bool follows(const Request& request, const Task& task, const Resolver::Ends& ends) {
  const Request& before = task.request;
  if (request.target_id != before.target_id || request.opcode != before.opcode ||
      request.timeout != before.timeout || request.priority != before.priority ||
      request.transport_hint != before.transport_hint || before.length == 0 ||
      !holds(ends.local.range, reinterpret_cast<std::uint64_t>(request.source), request.length)) {
    return false;
  }
  if (task.call != nullptr) {
    return !task.call->local() && !Range{request.target_offset, request.length}.overflows();
  }
  return task.phase == Task::Phase::kReady && !task.handle->local() &&
         holds(ends.remote.range, request.target_offset, request.length);
}

void setHandle(Task& task, Handle& handle) {
  task.handle = &handle;
  task.route.peer = handle.peer().get();
  task.route.identity = handle.identity();
}

Failure unknownRangeFailure(const Task& task) {
  return {FailureReason::kOutOfRange,
          fmt::format("{} are not registered at the peer", task.remoteRange().describe())};
}

}  // namespace

Status Resolver::admit(std::span<const Request> requests, Submission& submission) const {
  std::vector<Task>& tasks = submission.tasks;
  const TimePoint now = runtime_.env.now();
  const std::uint32_t limit = runtime_.settings.max_pending_tasks;
  tasks.reserve(requests.size());
  const auto refuse = [&tasks](const Status& status, std::size_t number) {
    for (const Task& task : std::exchange(tasks, {})) {
      if (task.call == nullptr) release(*task.route.peer, 1);
    }
    return status.withContext(fmt::format("request {}", number));
  };
  Ends ends;
  while (tasks.size() < requests.size()) {
    const std::size_t first = tasks.size();
    Task& leader = tasks.emplace_back();
    if (Status status = prepare(requests[first], now, leader, ends, submission); !status.ok()) {
      tasks.pop_back();
      return refuse(status, first);
    }
    // Most requests of a submission share their buffers, and so their look-ups.
    for (const Request& request : requests.subspan(first + 1)) {
      if (!follows(request, leader, ends)) break;
      tasks.emplace_back(static_cast<const Plan&>(leader)).request = request;
    }
    if (leader.call != nullptr) continue;
    PeerRef& peer = *leader.route.peer;
    const std::uint64_t before = peer.unfinished_tasks.fetch_add(tasks.size() - first);
    const std::size_t fitting = first + (limit - std::min<std::uint64_t>(before, limit));
    if (fitting < tasks.size())
      return refuse(queueIsFull(peer, std::span(tasks).first(fitting), limit), fitting);
  }
  return {};
}

Status Resolver::findTarget(SegmentID id, Task& task, Submission& submission) const {
  auto call = submission.calls.find(id);
  if (call == submission.calls.end()) {
    Segment segment;
    if (Status status = segments_.find(id, segment); !status.ok()) return status;
    if (segment.handle) {
      task.hold = std::move(segment.handle);
      setHandle(task, *task.hold);
      return {};
    }
    call = submission.calls
               .emplace(id, std::make_shared<NamedCall>(runtime_, *this, std::move(segment.named)))
               .first;
  }
  task.call = call->second.get();
  task.phase = Task::Phase::kWaiting;
  setHandle(task, task.call->handle());
  return {};
}

Status Resolver::prepare(const Request& request, TimePoint now, Task& task, Ends& ends,
                         Submission& submission) const {
  if (Status status = checkShape(request); !status.ok()) return status;
  if (Status status = findTarget(request.target_id, task, submission); !status.ok()) return status;
  task.request = request;
  task.removals_seen = registry_.removals();
  task.submitted = now;
  const bool own_timeout = request.timeout > Duration::zero();
  task.deadline = now + (own_timeout ? std::min(request.timeout, kLongestTimeout)
                                     : runtime_.settings.transfer_timeout);
  if (request.length == 0) return {};

  if (Status status = registry_.find(task.localRange(), ends.local); !status.ok()) {
    return status.withContext("source");
  }
  task.route.local_region = ends.local.id;
  if (task.call == nullptr) return resolveRemote(task, ends).withContext("target");
  if (!task.call->local()) return {};
  // This pins the task to the registration that this engine has now.
  const Status status = resolveRemote(task, ends);
  task.phase = Task::Phase::kWaiting;
  return status.withContext("target");
}

Failure Resolver::bind(Task& task, Handle& handle, Ends& ends) const {
  const Range local = task.localRange();
  const Range remote = task.remoteRange();
  if (local.length > 0 && !stillRegistered(task)) return unregisteredFailure();
  setHandle(task, handle);
  if (local.length > 0) {
    if (ends.local.id != task.route.local_region &&
        (!registry_.find(local, ends.local).ok() || ends.local.id != task.route.local_region)) {
      return unregisteredFailure();
    }
    if (!handle.local() && holds(ends.remote.range, remote.base, remote.length)) {
      route(task, ends);
    } else if (const Status status = resolveRemote(task, ends); !status.ok()) {
      return {FailureReason::kOutOfRange, status.message()};
    }
    if (ends.remote.id == 0) return unknownRangeFailure(task);
    if (task.failure) return std::exchange(task.failure, {});
  }
  task.phase = Task::Phase::kReady;
  return {};
}

Status Resolver::resolveRemote(Task& task, Ends& ends) const {
  if (task.handle->local()) {
    if (Status status = registry_.find(task.remoteRange(), ends.remote); !status.ok())
      return status;
    if (overlapInPart(task.localRange(), task.remoteRange()))
      return Status::InvalidArgument("it overlaps the source in part");
  } else {
    if (Status status = task.handle->find(task.remoteRange(), ends.remote); !status.ok())
      return status;
    if (ends.remote.id == 0) return {};
  }
  route(task, ends);
  return {};
}

void Resolver::route(Task& task, const Ends& ends) const {
  const auto& [local, remote] = ends;
  if (!task.handle->local()) {
    if (!permits(remote.perm, task.request.opcode != Request::READ)) {
      task.failure = {FailureReason::kDenied, remote.perm == kGlobalReadOnly
                                                  ? "the peer's buffer is read-only"
                                                  : "the peer's buffer is for its own use only"};
      return;
    }
    // Or the handle would stay on a lesser transport for as long as that one worked.
    if (remote.gaining && task.handle->takeRefreshTurn(runtime_.env.now())) {
      segments_.refresh(task.handle->shared_from_this(), task.deadline,
                        [](const Failure&, const Description&) {});
    }
  }
  task.route.remote_region = remote.id;
  task.route.staged_here = local.staged;
  task.route.staged_there = remote.staged;
  task.candidates = candidatesFor(*task.handle, local, remote);
  task.awaited = prospectsOf(local) & prospectsOf(remote) & ~task.candidates;
  // With no transport in common a refresh may help: the peer may have gained one since.
  if (task.candidates != 0 || task.handle->local()) task.phase = Task::Phase::kReady;
}

Failure Resolver::resolveAfterRefresh(Task& task, const Description& seen) const {
  const bool was_unknown = task.route.remote_region == 0;
  Ends ends;
  if (!stillRegistered(task) || !registry_.find(task.localRange(), ends.local).ok() ||
      ends.local.id != task.route.local_region) {
    return unregisteredFailure();
  }
  if (Status status = resolveRemote(task, ends); !status.ok()) {
    return {FailureReason::kOutOfRange, status.message()};
  }
  if (task.failure) return task.failure;

  // Even if it has a transport: that one's path may be down, so that it would never be told.
  const auto after =
      std::ranges::upper_bound(seen.regions, task.request.target_offset, {}, &RegionInfo::base);
  const RegionInfo* now_there = after == seen.regions.begin() ? nullptr : &*std::prev(after);
  if (now_there != nullptr &&
      !Range{now_there->base, now_there->length}.contains(task.remoteRange())) {
    now_there = nullptr;
  }
  const std::uint64_t pinned = task.route.remote_region;
  if (now_there == nullptr && pinned == 0) return unknownRangeFailure(task);
  // What is there now has replaced something that the handle knew.
  if (now_there == nullptr || now_there->id != pinned) return withdrawnByPeerFailure();
  if (was_unknown) {
    // The caller cannot have meant memory that the peer registered after the submission.
    const PeerClock::Age age = task.handle->clock().ageOf(ends.remote.since, ends.remote.vacated,
                                                          task.submitted, ++task.refreshes);
    if (age == PeerClock::Age::kNewer) return newerThanCallFailure();
    if (age == PeerClock::Age::kUncertain) {
      task.route.remote_region = 0;
      task.phase = Task::Phase::kUnresolved;
      return {};
    }
  }
  task.phase = Task::Phase::kReady;
  return {};
}

bool Resolver::stillRegistered(Task& task) const {
  const std::uint64_t removals = registry_.removals();
  if (removals == task.removals_seen) return true;
  const auto stands = [this](const Range& range, std::uint64_t id) {
    RegionMatch match;
    return registry_.find(range, match).ok() && match.id == id;
  };
  if (!stands(task.localRange(), task.route.local_region)) return false;
  const std::uint64_t remote = task.route.remote_region;
  if (task.handle->local() && remote != 0 && !stands(task.remoteRange(), remote)) return false;
  task.removals_seen = removals;
  return true;
}

}  // namespace moonquake
