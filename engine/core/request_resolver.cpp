#include "engine/core/request_resolver.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/named_segment_submission.h"
#include "engine/transports/common/attempt.h"

namespace moonquake {
namespace {

/// The two ranges must have the same length.
bool overlapPartly(const AddressRange& a, const AddressRange& b) {
  return a.base != b.base && std::max(a.base, b.base) - std::min(a.base, b.base) < a.length;
}

TransportMask possibleTransports(const RegionMatch& region) {
  return region.transports | (region.adding_transports ? maskOf(RDMA) | maskOf(TCP) : 0);
}

TransportMask candidatesFor(const SegmentHandle& handle, const RegionMatch& local,
                            const RegionMatch& remote) {
  const TransportMask common = (local.transports | local.source_only) & remote.transports;
  // Shared memory is no faster within one process, so it is used only if nothing else serves.
  if (handle.local()) return common == maskOf(SHM) ? common : common & ~maskOf(SHM);
  return handle.peer()->same_host ? common : common & ~kSameHostTransports;
}

Status queueFullError(const PeerRef& peer, TaskRuns& runs, std::size_t end, std::uint32_t limit) {
  std::size_t accepted = 0;
  for (const TaskRun* run = runs.front(); run != nullptr && run->first < end; run = run->next) {
    if (run->route.peer == &peer && run->call == nullptr)
      accepted += std::min(run->end(), end) - run->first;
  }
  if (accepted == limit) {
    return Status::InvalidArgument(fmt::format(
        "one submission has more tasks for {} than max_pending_tasks ({})", peer.name, limit));
  }
  return Status::TooManyRequests(
      fmt::format("the queue for {} is full, at max_pending_tasks ({}); poll, and submit again",
                  peer.name, limit));
}

Status validateRequest(const Request& request) {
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
      AddressRange{request.target_offset, request.length}.overflows()) {
    return Status::InvalidArgument("its range overflows the address space");
  }
  return {};
}

bool regionContains(const AddressRange& region, std::uint64_t address, std::uint64_t length) {
  const std::uint64_t offset = address - region.base;
  return offset < region.length && length - 1 < region.length - offset;
}

/// Adds to a run of one task the requests that follow it and differ only in their position within
/// the same registrations. For a named segment, only the local registration is known yet.
void extendRun(TaskRun& run, std::span<Request> remaining,
               const RequestResolver::RegionPair& regions) {
  const bool named = run.call != nullptr;
  // Local requests are checked for overlap one by one.
  if (run.bytes == 0 ||
      (named ? run.call->local() : run.phase != TaskRun::Phase::kReady || run.handle->local())) {
    return;
  }
  const Request first = run.request();
  const AddressRange local = regions.local.range;
  const AddressRange remote = named ? AddressRange{0, UINT64_MAX} : regions.remote.range;
  const std::uint64_t max_length = std::min(local.length, remote.length);
  std::uint64_t bytes = run.bytes;
  auto end = remaining.begin() + 1;
  for (; end != remaining.end(); bytes += end++->length) {
    if (end->target_id != first.target_id || end->opcode != first.opcode ||
        end->timeout != first.timeout || end->priority != first.priority ||
        end->transport_hint != first.transport_hint || end->length - 1 >= max_length ||
        reinterpret_cast<std::uint64_t>(end->source) - local.base > local.length - end->length ||
        end->target_offset - remote.base > remote.length - end->length) {
      break;
    }
  }
  run.requests = {remaining.begin(), end};
  run.bytes = bytes;
}

void setHandle(TaskRun& run, std::shared_ptr<SegmentHandle> handle) {
  run.route.peer = handle->peer().get();
  run.route.identity = handle->identity();
  run.handle = std::move(handle);
}

TaskFailure unknownRangeFailure(const TaskRun& run) {
  return {FailureReason::kOutOfRange,
          fmt::format("{} are not registered at the peer", run.remoteRange().describe())};
}

}  // namespace

Status RequestResolver::makeTasks(std::span<const Request> requests, std::size_t first,
                                  TaskSubmission& submission) const {
  const TimePoint now = runtime_.env.now();
  const std::uint32_t limit = runtime_.settings.max_pending_tasks;
  submission.requests.assign(requests.begin(), requests.end());
  std::size_t made = 0;
  const auto reject = [&](const Status& status, std::size_t number) {
    for (const TaskRun* run = submission.runs.front(); run != nullptr; run = run->next) {
      if (run->call == nullptr && run->first < first + made) releaseQueueSlots(*run);
    }
    return status.withContext(fmt::format("request {}", number));
  };
  RegionPair regions;
  const TaskRun* previous = nullptr;
  while (made < requests.size()) {
    const std::span<Request> remaining = std::span(submission.requests).subspan(made);
    TaskRun& run = submission.runs.add(first + made);
    run.requests = remaining.first(1);
    if (previous != nullptr && previous->call == nullptr &&
        previous->request().target_id == run.request().target_id)
      setHandle(run, previous->handle);
    previous = &run;
    if (Status status = prepare(run, now, regions, submission); !status.ok())
      return reject(status, made);
    extendRun(run, remaining, regions);
    made += run.size();
    if (run.call != nullptr) continue;
    PeerRef& peer = *run.route.peer;
    const std::uint64_t before = peer.unfinished_tasks.fetch_add(run.size());
    const std::size_t fitting = run.first + (limit - std::min<std::uint64_t>(before, limit));
    if (fitting < run.end())
      return reject(queueFullError(peer, submission.runs, fitting, limit), fitting - first);
  }
  return {};
}

Status RequestResolver::findTarget(SegmentID id, TaskRun& run, TaskSubmission& submission) const {
  if (run.handle) return {};
  auto call = submission.calls.find(id);
  if (call == submission.calls.end()) {
    SegmentTableEntry segment;
    if (Status status = segments_.find(id, segment); !status.ok()) return status;
    if (segment.handle) {
      setHandle(run, std::move(segment.handle));
      return {};
    }
    call = submission.calls
               .emplace(id, std::make_shared<NamedSegmentSubmission>(runtime_, *this,
                                                                     std::move(segment.named)))
               .first;
  }
  run.call = call->second.get();
  run.phase = TaskRun::Phase::kWaiting;
  setHandle(run, run.call->handle().shared_from_this());
  return {};
}

Status RequestResolver::prepare(TaskRun& run, TimePoint now, RegionPair& regions,
                                TaskSubmission& submission) const {
  const Request& request = run.request();
  if (Status status = validateRequest(request); !status.ok()) return status;
  if (Status status = findTarget(request.target_id, run, submission); !status.ok()) return status;
  run.bytes = request.length;
  run.removals_seen = registry_.removalCount();
  run.submitted = now;
  const bool own_timeout = request.timeout > Duration::zero();
  run.route.deadline = now + (own_timeout ? std::min(request.timeout, kMaxTransferTimeout)
                                          : runtime_.settings.transfer_timeout);
  if (request.length == 0) {
    if (run.call == nullptr) run.phase = TaskRun::Phase::kReady;
    return {};
  }

  if (Status status = registry_.find(run.localRange(), regions.local); !status.ok()) {
    return status.withContext("source");
  }
  run.route.local_region = regions.local.id;
  if (run.call == nullptr) return resolveRemote(run, regions).withContext("target");
  if (!run.call->local()) return {};
  // This binds the task to the registration that this engine has now.
  const Status status = resolveRemote(run, regions);
  run.phase = TaskRun::Phase::kWaiting;
  return status.withContext("target");
}

TaskFailure RequestResolver::resolveOnSnapshot(TaskRun& run, SegmentHandle& handle,
                                               TaskRuns& runs) const {
  if (run.bytes > 0 && !stillRegistered(run)) return unregisteredFailure();
  if (run.handle.get() != &handle) setHandle(run, handle.shared_from_this());
  if (run.bytes > 0) {
    RegionPair regions;
    if (!registry_.find(run.localRange(), regions.local).ok() ||
        regions.local.id != run.route.local_region) {
      return unregisteredFailure();
    }
    if (handle.local()) runs.split(run, 1);
    const Status status = findRemote(run, regions.remote);
    if (!status.ok() || regions.remote.id == 0) {
      runs.split(run, 1);
      return status.ok() ? unknownRangeFailure(run)
                         : TaskFailure{FailureReason::kOutOfRange, status.message()};
    }
    runs.splitBy(run, [region = regions.remote.range](const Request& request) {
      return regionContains(region, request.target_offset, request.length);
    });
    setRoute(run, regions);
    if (run.failure) return std::exchange(run.failure, {});
  }
  run.phase = TaskRun::Phase::kReady;
  return {};
}

Status RequestResolver::findRemote(const TaskRun& run, RegionMatch& match) const {
  if (!run.handle->local()) return run.handle->find(run.remoteRange(), match);
  if (Status status = registry_.find(run.remoteRange(), match); !status.ok()) return status;
  if (overlapPartly(run.localRange(), run.remoteRange()))
    return Status::InvalidArgument("it overlaps the source in part");
  return {};
}

Status RequestResolver::resolveRemote(TaskRun& run, RegionPair& regions) const {
  Status status = findRemote(run, regions.remote);
  if (status.ok() && regions.remote.id != 0) setRoute(run, regions);
  return status;
}

void RequestResolver::setRoute(TaskRun& run, const RegionPair& regions) const {
  const auto& [local, remote] = regions;
  if (!run.handle->local()) {
    if (!permits(remote.perm, run.request().opcode != Request::READ)) {
      run.failure = {FailureReason::kDenied, remote.perm == kGlobalReadOnly
                                                 ? "the peer's buffer is read-only"
                                                 : "the peer's buffer is for its own use only"};
      return;
    }
    // Without a refresh, the handle would stay on a less preferred transport for as long as that
    // one worked.
    if (remote.adding_transports && run.handle->tryStartRefresh(runtime_.env.now())) {
      segments_.refresh(run.handle, run.deadline(),
                        [](const TaskFailure&, const SegmentDescription&) {});
    }
  }
  run.route.remote_region = remote.id;
  run.route.remote_gpu = remote.gpu;
  run.route.staged_local = local.staged;
  run.route.staged_remote = remote.staged;
  run.candidates = candidatesFor(*run.handle, local, remote);
  run.future_candidates = possibleTransports(local) & possibleTransports(remote) & ~run.candidates;
  // If the ends share no transport, the task stays unresolved: a refresh may show that the peer has
  // added one.
  if (run.candidates != 0 || run.handle->local()) run.phase = TaskRun::Phase::kReady;
}

TaskFailure RequestResolver::resolveAfterRefresh(TaskRun& run,
                                                 const SegmentDescription& description) const {
  const bool was_unknown = run.route.remote_region == 0;
  RegionPair regions;
  if (!stillRegistered(run) || !registry_.find(run.localRange(), regions.local).ok() ||
      regions.local.id != run.route.local_region) {
    return unregisteredFailure();
  }
  if (Status status = resolveRemote(run, regions); !status.ok()) {
    return {FailureReason::kOutOfRange, status.message()};
  }
  if (run.failure) return run.failure;

  // A stale registration is detected here even if the task has a transport, since that transport's
  // path may be down and would never report it.
  const auto after =
      std::ranges::upper_bound(description.regions, run.remoteRange().base, {}, &RegionInfo::base);
  const RegionInfo* current = after == description.regions.begin() ? nullptr : &*std::prev(after);
  if (current != nullptr &&
      !AddressRange{current->base, current->length}.contains(run.remoteRange())) {
    current = nullptr;
  }
  const std::uint64_t bound_id = run.route.remote_region;
  if (current == nullptr && bound_id == 0) return unknownRangeFailure(run);
  // The registration that the handle knew has been removed or replaced.
  if (current == nullptr || current->id != bound_id) return unregisteredByPeerFailure();
  if (was_unknown) {
    // The caller cannot have meant memory that the peer registered after the submission.
    const PeerUptimeClock::RegistrationAge age =
        run.handle->clock().ageOf(regions.remote.registered_at, regions.remote.last_unregistered,
                                  run.submitted, ++run.refreshes);
    if (age == PeerUptimeClock::RegistrationAge::kNewer) return registeredAfterCallFailure();
    if (age == PeerUptimeClock::RegistrationAge::kUncertain) {
      run.route.remote_region = 0;
      run.phase = TaskRun::Phase::kUnresolved;
      return {};
    }
  }
  run.phase = TaskRun::Phase::kReady;
  return {};
}

bool RequestResolver::stillRegistered(TaskRun& run) const {
  const std::uint64_t removals = registry_.removalCount();
  if (removals == run.removals_seen) return true;
  const auto is_current = [this](const AddressRange& range, std::uint64_t id) {
    RegionMatch match;
    return registry_.find(range, match).ok() && match.id == id;
  };
  if (!is_current(run.localRange(), run.route.local_region)) return false;
  const std::uint64_t remote = run.route.remote_region;
  if (run.handle->local() && remote != 0 && !is_current(run.remoteRange(), remote)) return false;
  run.removals_seen = removals;
  return true;
}

}  // namespace moonquake
