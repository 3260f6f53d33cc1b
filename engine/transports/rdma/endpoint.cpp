#include "engine/transports/rdma/endpoint.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/util/text/quantity.h"

namespace moonquake::rdma {
namespace {

constexpr std::uint64_t kMaxChainBytes = 2 << 20;

/// A send queue takes locked memory, so unless its depth is set it is only as deep as the fastest
/// link needs over this round trip.
std::uint32_t sendQueueDepth(const Nic& nic, Duration round_trip) {
  constexpr std::uint64_t kMinDepth = 64;
  constexpr std::uint64_t kBytesPerNanosecond = 50;  // 400 Gb/s.
  const RdmaSettings& settings = nic.runtime().settings.rdma;
  const std::uint64_t to_fill_link =
      round_trip.count() * kBytesPerNanosecond / settings.slice_bytes;
  const std::uint64_t depth =
      settings.queue_depth != 0  // It is 0 for `auto`.
          ? settings.queue_depth
          : std::max(kMinDepth, std::min<std::uint64_t>(to_fill_link, settings.cq_size / 2));
  return std::min<std::uint64_t>(depth, nic.deviceAttr().max_qp_wr);
}

}  // namespace

Endpoint::Endpoint(PeerChannel& channel, Nic& device, PathHealth& health, Delegate& delegate,
                   const Options& options)
    : DataConnection(channel.peer().newConnectionId()),
      channel_(channel),
      device_(device),
      health_(health),
      delegate_(delegate),
      options_(options),
      slice_bytes_(channel.runtime().settings.rdma.slice_bytes),
      send_queue_depth_(device.usable() ? sendQueueDepth(device, channel.peer().roundTrip()) : 1),
      qp_(device),
      watchdog_timer_(channel.runtime().network.makeTimer([this] { checkWatchdog(); })) {
  nic = device.index();
}

Endpoint::~Endpoint() {
  const TimePoint time = now();
  for (const Chain& chain : chains_) health_.onAbandoned(chain.work, time);
}

void Endpoint::connect() {
  channel_.emit(EventType::kConnectStarted, nic);
  if (options_.carries_control) qp_.carryControl(channel_.peer().session().stream());
  qp_.create(*this, send_queue_depth_, 0, [this](const Status& status) { onCreated(status); });
}

void Endpoint::onCreated(const Status& status) {
  if (!status.ok()) return delegate_.onError({status.message()});
  known_to_target = true;
  channel_.peer().session().call(
      ConnectRequest{id, options_.remote_nic, qp_.address()}, lifetime_,
      [this, token = options_.token](const Status& replied, const ConnectRequest::Reply& reply) {
        onHandshake(replied, reply);
      });
  channel_.emit(EventType::kHandshakeSent, nic);
}

void Endpoint::onHandshake(const Status& status, const ConnectRequest::Reply& reply) {
  if (!status.ok()) return delegate_.onError({"the peer has no RDMA"});
  delegate_.onPeerNicInfo(reply.nics);
  if (!reply.error.empty()) return delegate_.onError({"at the peer, " + reply.error});

  probe_target_ = reply.probe;
  max_reads_ = std::max(
      1, std::min<int>(reply.to.responder_resources, device_.deviceAttr().max_qp_init_rd_atom));
  other_senders_ = reply.other_peers + options_.other_peers;
  health_.setRoundTrip(channel_.peer().roundTrip());
  // The ACK timeout is short enough that a lost packet is retransmitted before the watchdog
  // expires.
  qp_.connect(reply.to, health_.hardTimeout(other_senders_) / 4,
              [this](const Status& connected) { onConnected(connected); });
}

void Endpoint::onConnected(const Status& status) {
  if (!status.ok()) return delegate_.onError({status.message()});
  channel_.emit(EventType::kConnected, nic);
  state_ = options_.probe_first ? State::kProbing : State::kReady;
  if (ready()) return delegate_.onReady();
  postProbe();
}

void Endpoint::postProbe() {
  if (!device_.cq().hasCredit(CompletionQueue::kProbe)) {
    if (!ready()) retryOnCredit();
    return;
  }
  ibv_sge source = device_.probeSource();
  source.length = std::min({source.length, probe_target_.length, slice_bytes_});
  probe_in_flight_ = true;
  appendSingle(IBV_WR_RDMA_WRITE, source, probe_target_.address, probe_target_.rkey);
  chains_.push_back({.work = health_.onSent(source.length, now()), .wr_count = 1});
  post();
}

bool Endpoint::canAcceptSlice() {
  if (!ready() || probe_in_flight_ || freeSlots() == 0 || !health_.windowOpen()) return false;
  if (device_.cq().hasCredit(creditClass())) return true;
  retryOnCredit();
  return false;
}

// A chain generates no completion until its end, so the send queue holds two, and the window
// several.
std::uint64_t Endpoint::maxChainLength() const {
  return std::min({send_queue_depth_ / 2, freeSlots(), device_.cq().spareCredits()});
}

std::uint64_t Endpoint::maxChainBytes() const {
  const std::uint64_t count = std::min(
      {maxChainLength(), health_.window() / slice_bytes_ / 4, kMaxChainBytes / slice_bytes_});
  return std::max<std::uint64_t>(count, 1) * slice_bytes_;
}

std::size_t Endpoint::maxChainExtents(const Slice& slice, std::uint64_t bytes) const {
  const std::uint64_t length = maxChainLength();
  const std::uint64_t extra = extraWorkRequests(slice, bytes);
  return length > extra ? std::min(length - extra, slice.attempt->extents().size()) : 1;
}

std::uint64_t Endpoint::extraWorkRequests(const Slice& slice, std::uint64_t bytes) const {
  return slice.attempt->longestExtent() > slice_bytes_ ? (bytes - 1) / slice_bytes_ : 0;
}

void Endpoint::retryOnCredit() {
  if (std::exchange(waiting_for_credit_[creditClass()], true)) return;
  device_.cq().waitForCredit(creditClass(), lifetime_.guard([this, credit_class = creditClass()] {
    waiting_for_credit_[credit_class] = false;
    if (ready()) return channel_.advance();
    if (chains_.empty()) postProbe();
  }));
}

void Endpoint::appendSlice(const Slice& slice, std::size_t max_extents, std::uint32_t lkey,
                           std::uint32_t rkey, TimePoint now) {
  const ibv_wr_opcode opcode = slice.isWrite() ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
  // Sending inline saves the NIC a DMA read. The CPU copies the payload, so it cannot be GPU
  // memory.
  const std::uint32_t max_inline =
      slice.isWrite() && slice.attempt->buffer->gpu < 0 ? device_.maxInlineBytes() : 0;
  const std::uint32_t max_length = slice_bytes_;
  auto wrs = pending_.beginChain(max_extents + extraWorkRequests(slice, slice.length), qp_.wrId());
  std::uint64_t remote_end = 0;
  slice.forEachExtent([&](Extent extent) {
    auto local = reinterpret_cast<std::uint64_t>(extent.local);
    for (; extent.length > max_length; extent.length -= max_length) {
      wrs.add(opcode, {local, max_length, lkey}, extent.remote, rkey);
      local += max_length;
      extent.remote += max_length;
    }
    const auto length = static_cast<std::uint32_t>(extent.length);
    wrs.add(opcode, {local, length, lkey}, extent.remote, rkey,
            length <= max_inline ? IBV_SEND_INLINE : 0);
    remote_end = extent.remote + length;
  });
  Chain chain{.work = health_.onSent(slice.length, now),
              .wr_count = pending_.endChain(wrs),
              .slice = ++appended_};
  qp_.reserve(chain.wr_count, false);
  if (slice.isWrite()) {
    flushes_.onWrite({slice.attempt->route.remote_gpu, remote_end - 1, rkey, appended_});
  } else if (flushes_.onRead(appended_)) {
    chain.finishes = appended_;
  }
  chains_.push_back(chain);
}

void Endpoint::appendFlush() {
  // A chain that has not been posted yet needs no completion of its own.
  if (pending_.empty() || chains_.back().flushes) {
    chains_.push_back({.work = health_.onSent(0, now())});
  } else {
    pending_.reopenChain();
  }
  const FlushTracker::Flush flush = flushes_.take();
  // The byte goes where peers send their probes, which nobody reads.
  const ibv_sge sink{device_.probeTarget().address, 1, device_.probeSource().lkey};
  Chain& chain = chains_.back();
  appendSingle(IBV_WR_RDMA_READ, sink, flush.address, flush.rkey);
  ++chain.wr_count;
  chain.finishes = flush.last_slice;
  chain.flushes = true;
}

void Endpoint::appendSingle(ibv_wr_opcode opcode, const ibv_sge& local, std::uint64_t remote,
                            std::uint32_t rkey) {
  auto wrs = pending_.beginChain(1, qp_.wrId());
  wrs.add(opcode, local, remote, rkey);
  qp_.reserve(pending_.endChain(wrs), probe_in_flight_);
}

void Endpoint::requestProbe() {
  if (ready() && chains_.empty() && !std::exchange(probe_requested_, true))
    channel_.scheduleAdvance();
}

void Endpoint::postPending() {
  const bool probe_requested = std::exchange(probe_requested_, false);
  if (pending_.empty()) {
    if (probe_requested && chains_.empty()) postProbe();
    return;
  }
  while (flushes_.due(max_reads_) && freeSlots() > 0 && device_.cq().spareCredits() > 0)
    appendFlush();
  post();
}

void Endpoint::post() {
  if (Status status = qp_.post(pending_); !status.ok())
    return delegate_.onError({status.message()});
  armWatchdog(health_.lastProgressAt() + health_.softTimeout());
}

void Endpoint::onCompletion(const ibv_wc& wc) {
  if (wc.status != IBV_WC_SUCCESS) return onErrorCompletion(wc.status);
  const Chain chain = chains_.front();
  chains_.pop_front();
  qp_.onCompleted(chain.wr_count);
  health_.onCompleted(chain.work, now(), std::exchange(probe_in_flight_, false));
  if (std::exchange(state_, State::kReady) == State::kProbing) return delegate_.onReady();

  if (chain.flushes) flushes_.onFlushed();
  if (chain.finishes == 0) delegate_.onProgress(nullptr);
  for (; finished_ < chain.finishes; ++finished_) {
    Slice slice = std::move(in_flight.front());
    in_flight.pop_front();
    delegate_.onProgress(slice.attempt.get());
    channel_.completeSlice(std::move(slice));
  }
  // A flush that had to wait takes the slot and the credit that this completion has freed.
  if (!flushes_.due(max_reads_)) return;
  appendFlush();
  post();
}

void Endpoint::onErrorCompletion(ibv_wc_status status) {
  EndpointError error{ibv_wc_status_str(status), status};
  // The QP's ACK timeout was set at the handshake, and the path may have slowed since. So running
  // out of retries after a long silence counts as a timeout.
  error.timed_out = status == IBV_WC_RETRY_EXC_ERR &&
                    now() - health_.lastProgressAt() > channel_.runtime().settings.rdma.watchdog;
  if (!in_flight.empty()) {
    const std::uint64_t slice = chains_.front().slice;
    error.attempt = in_flight[slice == 0 ? 0 : slice - finished_ - 1].attempt.get();
  }
  delegate_.onError(error);
}

void Endpoint::armWatchdog(TimePoint due) {
  if (due < watchdog_due_) watchdog_timer_->arm(watchdog_due_ = due);
}

// Incast from other nodes looks just like a dead path, except that it also delays the peer's other
// rails. So between the soft and the hard timeout, the QP fails only if another rail overtakes it.
void Endpoint::checkWatchdog() {
  watchdog_due_ = TimePoint::max();
  if (chains_.empty()) return;
  // If this process was the one that stalled, the completions are already in the CQ.
  const LifetimeGuard::WeakRef self = lifetime_.weakRef();
  const TimePoint polled_at = now();
  device_.cq().poll();
  if (!self.alive() || chains_.empty()) return;

  const Duration soft_timeout = health_.softTimeout();
  const Duration silence = polled_at - health_.lastProgressAt();
  if (silence < soft_timeout) return armWatchdog(health_.lastProgressAt() + soft_timeout);
  if (silence < health_.hardTimeout(other_senders_) && !delegate_.onOverdue())
    return armWatchdog(polled_at + soft_timeout / 8);
  delegate_.onError(
      {.why = "no completion in " +
              text::formatDuration(std::chrono::floor<std::chrono::milliseconds>(silence)),
       .timed_out = true});
}

}  // namespace moonquake::rdma
