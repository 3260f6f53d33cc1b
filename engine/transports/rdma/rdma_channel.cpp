#include "engine/transports/rdma/rdma_channel.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace moonquake::rdma {
namespace {

const RdmaBuffer& bufferOf(const Attempt& attempt) {
  return static_cast<const RdmaBuffer&>(*attempt.buffer);
}

/// Fills `costs` with the detours of the NICs for which `has_key` is true.
void fillCosts(NicCosts& costs, std::size_t count, const NicDetours& detours, const auto& has_key) {
  costs.resize(count);
  for (std::size_t nic = 0; nic < count; ++nic) {
    const int detour = nic < detours.size() ? std::min<int>(detours[nic], kUnusable - 1) : 0;
    costs[nic] = has_key(nic) ? detour : kUnusable;
  }
}

bool noneUsable(const NicCosts& costs) {
  return std::ranges::all_of(costs, [](std::uint8_t cost) { return cost == kUnusable; });
}

}  // namespace

RdmaChannel::RdmaChannel(const EngineRuntime& runtime, Peer& peer, NicList nics,
                         EndpointCache& cache, const PeerTable& all_peers)
    : PeerChannel(runtime, peer, RDMA),
      nics_(nics),
      cache_(cache),
      all_peers_(all_peers),
      rkeys_(runtime.env, [this](std::uint64_t region) { requestRkeys(region); }) {
  makeRails();
}

void RdmaChannel::makeRails() { rails_.emplace(*this, nics_, cache_, all_peers_, rkeys_); }

void RdmaChannel::requestNics() {
  // The failures of rails to a peer's earlier incarnation say nothing about this one.
  const std::uint64_t incarnation = peer().identity().incarnation;
  if (std::exchange(peer_incarnation_, incarnation) != incarnation) makeRails();
  nics_requested_ = true;
  peer().session().call(WatchNicsRequest{}, lifetime_,
                        [this](const Status& status, const WatchNicsRequest::Reply& reply) {
                          nics_requested_ = status.ok();
                          if (!status.ok()) return;
                          rails_->setOrdinal(reply.ordinal);
                          rails_->onPeerNicInfo(reply.nics);
                        });
}

bool RdmaChannel::onNotice(const ControlFrame& frame) {
  NicsChangedNotice notice;
  if (frame.type != NicsChangedNotice::kType || !wire::decode(frame.body, notice)) return false;
  rails_->onPeerNicInfo(notice);
  return true;
}

void RdmaChannel::requestRkeys(std::uint64_t region) {
  peer().session().call(RkeyRequest{region}, lifetime_,
                        [this, region](const Status& status, RkeyRequest::Reply keys) {
                          if (status.ok()) {
                            rkeys_.store(region, std::move(keys));
                          } else {
                            rkeys_.invalidate(region);
                            failQueuedFor(region, unregisteredByPeerFailure());
                          }
                          resumePostponed();
                        });
}

void RdmaChannel::driveConnections() {
  if (!nics_requested_) requestNics();
  if (rails_->peerNicCount() == 0) return;
  if (!hasPostponedWork()) rails_->clearStarved();
  rails_->setAwaited(!rails_->anyRailUp() && wanted(runtime().env.now()));
  rails_->maintain();
  assignSlices();
  for (const auto& rail : rails_->all()) {
    if (rail->up()) rail->endpoint()->postPending();
  }
}

void RdmaChannel::assignSlices() {
  if (nextSlice() == nullptr) return;
  const TimePoint now = runtime().env.now();
  // Most slices have the same two buffers as the one before, and skip the lookups.
  std::tuple<std::uint64_t, std::uint64_t, int> last_buffers;
  const RkeyRequest::Reply* rkeys = nullptr;
  const RailSet::Route* route = nullptr;
  while (const Slice* slice = nextSlice()) {
    const TaskRoute& task = slice->attempt->route;
    const std::tuple buffers(task.local_region, task.remote_region, task.corrupt_attempts);
    if (std::exchange(last_buffers, buffers) != buffers || route == nullptr) {
      rkeys = rkeys_.find(task.remote_region);
      if (rkeys == nullptr) {
        postpone();
        route = nullptr;
        continue;
      }
      route = routeFor(*slice->attempt, *rkeys, now);
      if (route == nullptr) continue;
    }
    if (route->carriers.empty()) {
      awaitRail(*slice->attempt, *route, now);
    } else if (!sendNext(*slice, *route, *rkeys, now)) {
      break;
    }
  }
}

const RailSet::Route* RdmaChannel::routeFor(Attempt& attempt, const RkeyRequest::Reply& rkeys,
                                            TimePoint now) {
  const RdmaBuffer& buffer = bufferOf(attempt);
  const Extent& first = attempt.extents().front();
  fillCosts(key_.local, nics_.size(), buffer.detours,
            [&](std::size_t nic) { return buffer.localKey(nic, first.local).has_value(); });
  fillCosts(key_.remote, rails_->peerNicCount(), rkeys.detours,
            [&](std::size_t nic) { return remoteKey(rkeys, nic, first.remote).has_value(); });
  // An earlier attempt was corrupted on some rail, so each retry uses a single rail, in turn.
  key_.turn = attempt.route.corrupt_attempts;

  const auto exclude = [&](const BufferFaults& faults, BufferFaults::Memory memory,
                           NicCosts& costs) {
    if (faults.empty()) return false;
    const bool needed = memory.gpu < 0 && !canFailOver(attempt);
    return faults.exclude(memory, needed, now, costs);
  };
  const bool local_excluded = exclude(rails_->localFaults(), localMemory(attempt), key_.local);
  const bool remote_excluded = exclude(rails_->remoteFaults(), remoteMemory(attempt), key_.remote);
  const GpuEnds on_gpu{.local = buffer.gpu >= 0, .remote = attempt.route.remote_gpu >= 0};
  GpuEnds unreached{.local = local_excluded && noneUsable(key_.local),
                    .remote = remote_excluded && noneUsable(key_.remote)};
  if (!unreached.any()) {
    const std::uint64_t slices = std::max<std::uint64_t>(
        (attempt.length() - 1) / runtime().settings.rdma.slice_bytes + 1, attempt.extents().size());
    const RailSet::Route& route = rails_->use(key_, slices * queuedCount(), now);
    // The NICs that still reach a GPU may have no working rail, while another NIC has one.
    unreached = {local_excluded && on_gpu.local, remote_excluded && on_gpu.remote};
    if (!unreached.any() || !route.stalled() || !rails_->anyRailUp()) return &route;
  }

  if ((unreached.local && on_gpu.local) || (unreached.remote && on_gpu.remote) ||
      canFailOver(attempt)) {
    stageInstead(attempt, unreached,
                 (unreached.local ? rails_->localFaults() : rails_->remoteFaults()).lastFailure());
  } else {
    postpone();
  }
  return nullptr;
}

void RdmaChannel::awaitRail(Attempt& attempt, const RailSet::Route& route, TimePoint now) {
  // Other tasks' rails may work, so the forecast does not show that this one's are down.
  if (const TaskFailure cause = rails_->downCause(route, now); cause && canFailOver(attempt))
    return failAttempt(attempt, cause);
  postpone();
}

bool RdmaChannel::sendNext(const Slice& slice, const RailSet::Route& route,
                           const RkeyRequest::Reply& rkeys, TimePoint now) {
  const std::uint64_t slice_bytes = runtime().settings.rdma.slice_bytes;
  const std::uint64_t backlog = slice.length * queuedCount();
  std::uint64_t bytes = std::min(slice.length, slice_bytes);
  Rail* rail = selector_.pickFastest(route.carriers, bytes, backlog, now);
  if (rail == nullptr) return false;

  const RdmaBuffer& buffer = bufferOf(*slice.attempt);
  const std::optional<MrKey> local = buffer.localKey(rail->pair().local, slice.local());
  const std::optional<MrKey> remote = remoteKey(rkeys, rail->pair().remote, slice.remote());
  if (!local || !remote) {  // The buffer is being moved to a reopened NIC.
    postpone();
    return true;
  }
  Endpoint& endpoint = *rail->endpoint();
  // A chain is used only as far as it leaves an equal share of the queued work for every other
  // rail.
  if (const std::uint64_t share = backlog / route.carriers.size(); share >= 2 * slice_bytes)
    bytes = std::min(share - share % slice_bytes, endpoint.maxChainBytes());
  slice.attempt->flush_gpu = slice.isWrite() ? rkeys.flush_gpu : buffer.flush_gpu;
  std::size_t extents = 1;
  if (local->whole_buffer && remote->whole_buffer) {
    extents = endpoint.maxChainExtents(slice, bytes);
  } else {
    bytes = std::min({bytes, local->max_length, remote->max_length});
  }
  endpoint.appendSlice(takeSlice(endpoint, bytes, extents), extents, local->key, remote->key, now);
  cache_.onUsed(*rail, now);
  return true;
}

void RdmaChannel::completeSlice(Slice slice) {
  if (slice.attempt->flush_gpu < 0) return slice.complete();
  if (!gpu_flush_queue_) gpu_flush_queue_ = std::make_unique<GpuFlushQueue>(*this);
  gpu_flush_queue_->add(std::move(slice));
}

void RdmaChannel::onAdded(const Attempt& attempt) {
  if (peer().hasSession()) rkeys_.find(attempt.route.remote_region);
}

void RdmaChannel::onRegionRevoked(std::uint64_t region) {
  rkeys_.invalidate(region);
  releaseRemoteRegion(region);
}

void RdmaChannel::closeIf(const ConnectionPredicate& predicate, const std::string& why) {
  for (const auto& rail : rails_->all()) {
    if (rail->endpoint() != nullptr && predicate(*rail->endpoint())) rail->close(why);
  }
  if (gpu_flush_queue_ && predicate(*gpu_flush_queue_))
    closeAndRequeue(std::move(gpu_flush_queue_), why);
}

void RdmaChannel::onSessionClosed() {
  rkeys_.clear();
  nics_requested_ = false;
  for (const auto& rail : rails_->all()) rail->close("the session ended");
  if (gpu_flush_queue_) closeAndRequeue(std::move(gpu_flush_queue_), "the session ended");
}

void RdmaChannel::onConnectionClosed(const ConnectionClosedNotice& notice) {
  for (const auto& rail : rails_->all()) {
    const auto is_meant = [&] {
      return rail->endpoint() && rail->endpoint()->id == notice.connection;
    };
    if (!is_meant()) continue;
    // An error completion says more than the notice does, such as that a buffer was at fault.
    if (rail->up()) nics_[rail->pair().local]->cq().poll();
    if (!is_meant()) return;
    rail->endpoint()->known_to_target = notice.needs_fence;
    if (notice.path_error) return rail->onError({"at the peer, " + notice.why});
    return rail->close(notice.why);
  }
}

}  // namespace moonquake::rdma
