#include "faultproxy/soft_rdma/preload/fault_agent.h"

#include <poll.h>
#include <pthread.h>

#include <thread>
#include <utility>

namespace moonquake::preload {
namespace {

constexpr int kReportEveryMs = 20;

/// Stops the calling thread at the moments for which a fault may wait.
class MomentVerbs final : public FaultVerbs {
 public:
  MomentVerbs(std::shared_ptr<Verbs> inner, SupervisorLine& line)
      : FaultVerbs(std::move(inner), std::shared_ptr<VerbsFaults>(&line, [](VerbsFaults*) {})),
        line_(line) {}

  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    if (const int error = FaultVerbs::modifyQp(qp, attr, mask)) return error;
    if ((mask & IBV_QP_AV) != 0) line_.reach(Moment::kReadyToReceive);
    if ((mask & IBV_QP_SQ_PSN) != 0) line_.reach(Moment::kReadyToSend);
    return 0;
  }

  int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override {
    line_.reach(Moment::kPosting);
    return FaultVerbs::postSend(qp, work, refused);
  }

 private:
  SupervisorLine& line_;
};

}  // namespace

Levers::Levers(SupervisorLine& line, const Nics& nics)
    : line_(line), nics_(nics), verbs_(std::make_shared<MomentVerbs>(nics.verbs, line)) {
  std::thread([this] { serve(); }).detach();
}

void Levers::serve() {
  pthread_setname_np(pthread_self(), "verbs-faults");
  for (Order order; awaitOrder() && receiveMessage(line_.orders(), order);) {
    sendMessage(line_.orders(), std::visit([this](const auto& each) { return obey(each); }, order));
  }
  // A process that outlives its supervisor is left with a network that works.
  obey(Interest());
  line_.goOn(true);
  obey(ReleaseCompletions());
  while (!link_faults_.empty()) obey(RemoveLinkFault{link_faults_.begin()->first});
}

bool Levers::awaitOrder() {
  pollfd orders{.fd = line_.orders(), .events = POLLIN};
  int ready = 0;
  while (ready == 0 || (ready < 0 && errno == EINTR)) {
    ready = poll(&orders, 1, link_faults_.empty() ? -1 : kReportEveryMs);
    reportHits();
  }
  return ready > 0;
}

void Levers::reportHits() {
  const std::lock_guard lock(mutex_);
  for (auto& [fault, on_links] : link_faults_) {
    const std::uint64_t hits = nics_.fabric->hits(on_links.id);
    if (std::exchange(on_links.reported, hits) != hits) line_.tell(LinkHits{fault, hits});
  }
}

Answer Levers::obey(const Interest& order) {
  line_.setInterest(order);
  return {};
}

Answer Levers::obey(const GoOn& /*order*/) {
  line_.goOn(false);
  return {};
}

Answer Levers::obey(const AddLinkFault& order) {
  const std::lock_guard lock(mutex_);
  link_faults_[order.fault].id =
      nics_.fabric->add({.effect = order.effect,
                         .nics = order.nic ? std::vector{nics_.gids.at(*order.nic)} : nics_.gids,
                         .one_way = order.one_way,
                         .delay = order.delay,
                         .jitter = order.jitter,
                         .chance = order.chance,
                         .limit = order.limit,
                         .bytes_per_second = order.bytes_per_second,
                         .seed = order.seed,
                         .also_sent = true});
  return {};
}

Answer Levers::obey(const RemoveLinkFault& order) {
  const std::lock_guard lock(mutex_);
  const auto entry = link_faults_.extract(order.fault);
  if (!entry) return {};
  nics_.fabric->remove(entry.mapped().id);
  return nics_.fabric->hits(entry.mapped().id);
}

Answer Levers::obey(const TearDownQps& order) {
  return verbs_->tearDownQps(
      order.how, [&](const VerbsSite& site) { return (order.nics >> site.nic & 1) != 0; });
}

Answer Levers::obey(const ReleaseCompletions& /*order*/) {
  verbs_->releaseCompletions();
  return {};
}

Answer Levers::obey(const SetPortUp& order) {
  nics_.fabric->device()->setPortUp(order.nic, order.up, order.silent);
  return {};
}

Answer Levers::obey(const SetFailed& order) {
  nics_.fabric->device()->setFailed(order.nic, order.failed);
  return {};
}

Answer Levers::obey(const ChangeGid& order) {
  SoftGid gid = nics_.gids.at(order.nic);
  gid[kNetworkByte] = order.network;
  nics_.fabric->device()->changeGid(order.nic, gid);
  return {};
}

Answer Levers::obey(const OverrunCqs& order) {
  return nics_.fabric->device()->overrunCqs(order.nic);
}

}  // namespace moonquake::preload
