#include "engine/transports/rdma/endpoint.h"

#include <algorithm>

#include "engine/util/text/quantity.h"

namespace moonquake::rdma {
namespace {

constexpr std::uint32_t kMostInTrain = 16;
constexpr std::uint64_t kMostBytesInTrain = 1 << 30;
// A train is silent until its end, and must not look like a dead rail.
constexpr int kTrainsInWatchdog = 16;

}  // namespace

Endpoint::Endpoint(Lane& lane, Nic& device, Owner& owner, const Plan& plan)
    : Carrier(lane.peer().newConnectionId()),
      lane_(lane),
      device_(device),
      owner_(owner),
      plan_(plan),
      depth_(device.queueDepth()),
      slice_bytes_(lane.runtime().settings.rdma.slice_bytes),
      qp_(device),
      probe_spacing_(std::chrono::milliseconds(10), std::chrono::milliseconds(500)),
      watchdog_(lane.runtime().settings.rdma.watchdog),
      check_timer_(lane.runtime().network.makeTimer([this] { checkProgress(); })) {
  nic = device.index();
}

void Endpoint::connect() {
  lane_.emit(EventType::kConnectStarted, nic);
  if (Status status = qp_.create(*this, depth_, 0); !status.ok()) {
    return owner_.onFault({status.message()});
  }
  known_to_target = true;
  handshake_sent_at_ = now();
  lane_.peer().session().call(
      Connect{id, plan_.remote_nic, qp_.address()}, lifetime_,
      [this](const Status& status, const Connect::Reply& reply) { onHandshake(status, reply); });
  lane_.emit(EventType::kHandshakeSent, nic);
}

void Endpoint::onHandshake(const Status& status, const Connect::Reply& reply) {
  if (!status.ok() || reply.nics.count == 0) return owner_.onFault({"the peer has no RDMA"});
  owner_.onPeerNics(reply.nics);
  if (!reply.error.empty()) return owner_.onFault({"at the peer, " + reply.error});

  plan_.remote_nic %= reply.nics.count;
  // The handshake is the only measure of the distance so far.
  watchdog_.grant(std::max(
      {plan_.patience, plan_.slice_patience, Watchdog::patienceFor(now() - handshake_sent_at_)}));
  watchdog_.setCrowd(reply.other_peers + plan_.other_peers);
  if (Status connected = qp_.sendTo(reply.to, watchdog_.forbearance()); !connected.ok()) {
    return owner_.onFault({connected.message()});
  }
  lane_.emit(EventType::kConnected, nic);
  probe_target_ = reply.probe;
  state_ = plan_.probe_first ? State::kProbing : State::kReady;
  if (ready()) return owner_.onReady();
  probe();
}

void Endpoint::probe() {
  if (!device_.cq().hasRoom(need())) return retryWhenRoom();
  ibv_sge source = device_.probeSource();
  source.length = std::min({source.length, probe_target_.length, slice_bytes_});
  stage(IBV_WR_RDMA_WRITE, source, probe_target_.address, probe_target_.rkey);
  pace_.add(source.length, now());
  post();
}

bool Endpoint::hasRoom() {
  if (!ready() || qp_.reserved() == depth_) return false;
  // Or the first rail to connect would get all the work, from every peer that starts just then.
  if (!pace_.measured() && pace_.queued() >= slice_bytes_) return false;
  if (device_.cq().hasRoom(need())) return true;
  retryWhenRoom();
  return false;
}

std::uint64_t Endpoint::longestTrain() const {
  if (!pace_.measured()) return slice_bytes_;
  const Duration each = std::max(pace_.toCarry(slice_bytes_), Duration(1));
  const auto in_time = lane_.runtime().settings.rdma.watchdog / kTrainsInWatchdog / each;
  const auto count = std::min<std::uint64_t>({kMostInTrain, static_cast<std::uint64_t>(in_time),
                                              depth_ - qp_.reserved(), device_.cq().spareRoom()});
  return std::max<std::uint64_t>(std::min(count * slice_bytes_, kMostBytesInTrain), slice_bytes_);
}

void Endpoint::retryWhenRoom() {
  if (std::exchange(waiting_for_room_[need()], true)) return;
  device_.cq().whenRoom(need(), lifetime_.guard([this, asked = need()] {
    waiting_for_room_[asked] = false;
    if (ready()) return lane_.advance();
    if (watchdog_.idle()) probe();
  }));
}

void Endpoint::stage(const Slice& slice, std::uint32_t lkey, std::uint32_t rkey, TimePoint now) {
  pace_.add(slice.length, now);
  const ibv_sge local{reinterpret_cast<std::uint64_t>(slice.local()),
                      static_cast<std::uint32_t>(slice.length), lkey};
  stage(slice.writes() ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, local, slice.remote(), rkey);
  // That saves the NIC a trip to memory. It is the CPU that copies, so not from a GPU.
  if (slice.length <= device_.inlineBytes() && slice.writes() && slice.job->buffer->gpu < 0) {
    staged_.back().send_flags |= IBV_SEND_INLINE;
  }
}

void Endpoint::stage(ibv_wr_opcode opcode, ibv_sge local, std::uint64_t remote,
                     std::uint32_t rkey) {
  const std::uint32_t count = std::max(requestsFor(local.length), 1U);
  qp_.reserve(count, state_ == State::kProbing);
  ++staged_trains_;
  ibv_send_wr request{.num_sge = 1, .opcode = opcode, .wr = {.rdma = {remote, rkey}}};
  for (std::uint32_t i = 1; i < count; ++i) {
    staged_buffers_.push_back({local.addr, slice_bytes_, local.lkey});
    staged_.push_back(request);
    local.addr += slice_bytes_;
    local.length -= slice_bytes_;
    request.wr.rdma.remote_addr += slice_bytes_;
  }
  request.send_flags = IBV_SEND_SIGNALED;
  staged_buffers_.push_back(local);
  staged_.push_back(request);
}

void Endpoint::sound() {
  if (!ready() || !watchdog_.idle()) return;
  sounding_due_ = true;
  lane_.advanceSoon();
}

void Endpoint::postStaged() {
  const bool passed_over = std::exchange(passed_over_, false);
  const bool sounding_due = std::exchange(sounding_due_, false);
  if (!staged_.empty()) return post();
  if (!in_flight.empty()) return;
  if (!sounding_due) {
    if (!passed_over || now() < pace_.since() + probe_spacing_.wait()) return;
    probe_spacing_.grow();
  }
  state_ = State::kProbing;
  probe();
}

void Endpoint::post() {
  for (std::size_t i = 0; i < staged_.size(); ++i) staged_[i].sg_list = &staged_buffers_[i];
  if (Status status = qp_.post(staged_); !status.ok()) return owner_.onFault({status.message()});

  watchdog_.onPosted(std::exchange(staged_trains_, 0), now());
  staged_.clear();
  staged_buffers_.clear();
  watchUntil(watchdog_.quietSince() + watchdog_.patience());
}

void Endpoint::onCompletion(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    // The device's own patience was set at the handshake, and the path may have slowed since.
    const Duration silence = now() - watchdog_.quietSince();
    const bool gave_up = completion.status == IBV_WC_RETRY_EXC_ERR &&
                         silence > lane_.runtime().settings.rdma.watchdog;
    return owner_.onFault({ibv_wc_status_str(completion.status), completion.status,
                           gave_up ? watchdog_.patience() : Duration::zero()});
  }
  qp_.completed(state_ == State::kProbing ? 1 : requestsFor(in_flight.front().length));
  const TimePoint completed = now();
  const Duration latency = watchdog_.onCompleted(completed);
  if (state_ == State::kProbing) pace_.forget();
  pace_.finish(completed);

  if (state_ == State::kProbing) {
    // A probe often waits out the end of an outage, so its time counts only until there is another.
    watchdog_.grant(std::max(plan_.slice_patience, Watchdog::patienceFor(latency)));
    state_ = State::kReady;
    return owner_.onReady();
  }
  watchdog_.onLanded();
  plan_.slice_patience = Duration::zero();
  Slice slice = std::move(in_flight.front());
  in_flight.pop_front();
  lane_.land(std::move(slice));
  owner_.onSliceLanded();
}

void Endpoint::watchUntil(TimePoint due) {
  if (due < check_due_) check_timer_->arm(check_due_ = due);
}

void Endpoint::checkProgress() {
  check_due_ = TimePoint::max();
  if (watchdog_.idle()) return;
  // If it is this process that stalled, the completions are already waiting.
  const Lifetime::Witness self = lifetime_.witness();
  const TimePoint looked = now();
  device_.cq().poll();
  if (!self.alive() || watchdog_.idle()) return;

  const Duration patience = watchdog_.patience();
  const Duration silence = looked - watchdog_.quietSince();
  if (silence < patience) return watchUntil(watchdog_.quietSince() + patience);
  if (silence < watchdog_.forbearance() && !owner_.overtaken())
    return watchUntil(looked + patience / 8);
  owner_.onFault({.why = "no completion in " +
                         text::formatDuration(silence - silence % std::chrono::milliseconds(1)),
                  .silence = patience});
}

}  // namespace moonquake::rdma
