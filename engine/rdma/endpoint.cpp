#include "engine/rdma/endpoint.h"

#include <algorithm>

#include "engine/text/quantity.h"

namespace moonquake::rdma {
namespace {

// Congestion raises latency step by step, and death all at once: a connection is given several
// times the latency that it has lately shown.
constexpr int kLatenciesOfPatience = 4;
constexpr Duration kMaxPatience = std::chrono::seconds(1);

}  // namespace

Endpoint::Endpoint(Lane& lane, Nic& device, Owner& owner, const Plan& plan)
    : Carrier(lane.peer().newConnectionId()),
      lane_(lane),
      device_(device),
      owner_(owner),
      plan_(plan),
      depth_(std::min<std::uint32_t>(lane.runtime().settings.rdma.queue_depth,
                                     device.limits().max_qp_wr)),
      qp_(device),
      watchdog_(lane.runtime().network.makeTimer([this] { checkProgress(); })) {
  nic = device.index();
}

void Endpoint::connect() {
  lane_.emit(EventType::kConnectStarted, nic);
  if (Status status = qp_.create(*this, depth_, 0); !status.ok()) {
    return owner_.onFault({status.message()});
  }
  known_to_target = true;
  last_progress_ = now();
  lane_.peer().session().call(
      Connect{id, plan_.remote_nic, qp_.address()}, lifetime_,
      [this](const Status& status, const Connect::Reply& reply) { onHandshake(status, reply); });
  lane_.emit(EventType::kHandshakeSent, nic);
}

void Endpoint::onHandshake(const Status& status, const Connect::Reply& reply) {
  if (!status.ok() || reply.nic_count == 0) return owner_.onFault({"the peer has no RDMA"});
  owner_.onPeerNicCount(reply.nic_count);
  if (!reply.error.empty()) return owner_.onFault({"at the peer, " + reply.error});

  plan_.remote_nic %= reply.nic_count;
  // The handshake is the only measure of the distance so far.
  plan_.patience = std::max(plan_.patience, kLatenciesOfPatience * (now() - last_progress_));
  if (Status connected = qp_.sendTo(reply.to, patience()); !connected.ok()) {
    return owner_.onFault({connected.message()});
  }
  lane_.emit(EventType::kConnected, nic);
  probe_target_ = reply.probe;
  state_ = plan_.probe_first ? State::kProbing : State::kReady;
  if (ready()) return owner_.onReady();
  probe();
}

void Endpoint::probe() {
  if (!device_.cq().hasRoom()) return retryWhenRoom();
  ibv_sge source = device_.probeSource();
  source.length = std::min(source.length, probe_target_.length);
  stage(IBV_WR_RDMA_WRITE, source, probe_target_.address, probe_target_.rkey);
  postStaged();
}

bool Endpoint::hasRoom() {
  if (!ready() || in_flight.size() == depth_) return false;
  if (device_.cq().hasRoom()) return true;
  retryWhenRoom();
  return false;
}

void Endpoint::retryWhenRoom() {
  if (std::exchange(waiting_for_room_, true)) return;
  device_.cq().whenRoom(lifetime_.guard([this] {
    waiting_for_room_ = false;
    if (ready()) return lane_.advanceSoon();
    probe();
  }));
}

void Endpoint::stage(const Slice& slice, std::uint32_t lkey, std::uint32_t rkey) {
  const ibv_sge local{reinterpret_cast<std::uint64_t>(slice.local()),
                      static_cast<std::uint32_t>(slice.length), lkey};
  stage(slice.writes() ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, local, slice.remote(), rkey);
}

void Endpoint::stage(ibv_wr_opcode opcode, const ibv_sge& local, std::uint64_t remote,
                     std::uint32_t rkey) {
  qp_.reserve();
  staged_buffers_.push_back(local);
  ibv_send_wr& request = staged_.emplace_back();
  request.opcode = opcode;
  request.num_sge = 1;
  request.wr.rdma = {remote, rkey};
}

void Endpoint::postStaged() {
  if (staged_.empty()) return;
  for (std::size_t i = 0; i < staged_.size(); ++i) staged_[i].sg_list = &staged_buffers_[i];
  if (Status status = qp_.post(staged_); !status.ok()) return owner_.onFault({status.message()});

  const TimePoint posted = now();
  if (posted_at_.empty()) last_progress_ = posted;
  posted_at_.insert(posted_at_.end(), staged_.size(), posted);
  staged_.clear();
  staged_buffers_.clear();
  if (const TimePoint due = last_progress_ + patience(); due < watchdog_due_) {
    watchdog_->arm(watchdog_due_ = due);
  }
}

void Endpoint::onCompletion(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    return owner_.onFault({ibv_wc_status_str(completion.status), completion.status});
  }
  qp_.completed();
  last_progress_ = now();
  const Duration latency = last_progress_ - posted_at_.front();
  posted_at_.pop_front();

  if (state_ == State::kProbing) {
    // A probe often waits out the end of an outage, so its time counts only until there is another.
    plan_.patience = kLatenciesOfPatience * latency;
    state_ = State::kReady;
    return owner_.onReady();
  }
  latency_ = std::max(latency, latency_ - (latency_ - latency) / 8);
  plan_.patience = Duration::zero();
  const Slice slice = std::move(in_flight.front());
  in_flight.pop_front();
  slice.job->sliceLanded(slice.length);
  owner_.onSliceLanded();
}

Duration Endpoint::patience() const {
  const Duration earned = std::max(plan_.patience, kLatenciesOfPatience * latency_);
  return std::max(lane_.runtime().settings.rdma.watchdog, std::min(earned, kMaxPatience));
}

void Endpoint::checkProgress() {
  watchdog_due_ = TimePoint::max();
  if (posted_at_.empty()) return;
  // If it is this process that stalled, the completions are already waiting.
  const Lifetime::Witness self = lifetime_.witness();
  const TimePoint looked = now();
  device_.cq().poll();
  if (!self.alive() || posted_at_.empty()) return;

  const TimePoint due = last_progress_ + patience();
  if (looked < due) return watchdog_->arm(watchdog_due_ = due);
  owner_.onFault(
      {.why = "no completion in " + text::formatDuration(patience()), .silence = patience()});
}

}  // namespace moonquake::rdma
