#include "faultproxy/soft_rdma/preload/fault_agent.h"

#include <poll.h>
#include <pthread.h>

#include <thread>
#include <utility>

namespace moonquake::preload {
namespace {

constexpr int kHitReportIntervalMs = 20;

/// Reports each trigger point that a verbs call reaches, and pauses the calling thread there if a
/// fault waits for it.
class TriggerPointVerbs final : public FaultVerbs {
 public:
  TriggerPointVerbs(std::shared_ptr<Verbs> inner, SupervisorClient& supervisor)
      : FaultVerbs(std::move(inner),
                   std::shared_ptr<VerbsFaults>(&supervisor, [](VerbsFaults*) {})),
        supervisor_(supervisor) {}

  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    if (const int error = FaultVerbs::modifyQp(qp, attr, mask)) return error;
    if ((mask & IBV_QP_AV) != 0) supervisor_.pauseAt(TriggerPoint::kReadyToReceive);
    if ((mask & IBV_QP_SQ_PSN) != 0) supervisor_.pauseAt(TriggerPoint::kReadyToSend);
    return 0;
  }

  int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) override {
    supervisor_.pauseAt(TriggerPoint::kPosting);
    return FaultVerbs::postSend(qp, wr, bad_wr);
  }

 private:
  SupervisorClient& supervisor_;
};

}  // namespace

FaultAgent::FaultAgent(SupervisorClient& supervisor, const ProcessNics& nics)
    : supervisor_(supervisor),
      nics_(nics),
      verbs_(std::make_shared<TriggerPointVerbs>(nics.verbs, supervisor)) {
  std::thread([this] { serve(); }).detach();
}

void FaultAgent::serve() {
  pthread_setname_np(pthread_self(), "verbs-faults");
  for (SupervisorCommand command;
       waitForCommand() && receiveMessage(supervisor_.commandSocket(), command);) {
    sendMessage(supervisor_.commandSocket(),
                std::visit([this](const auto& each) { return handle(each); }, command));
  }
  // The supervisor has gone. A process that outlives it is left with a working network.
  handle(FaultSubscription());
  supervisor_.resume(true);
  handle(ReleaseCompletions());
  while (!link_faults_.empty()) handle(RemoveLinkFault{link_faults_.begin()->first});
}

bool FaultAgent::waitForCommand() {
  pollfd commands{.fd = supervisor_.commandSocket(), .events = POLLIN};
  int ready = 0;
  while (ready == 0 || (ready < 0 && errno == EINTR)) {
    ready = poll(&commands, 1, link_faults_.empty() ? -1 : kHitReportIntervalMs);
    reportHits();
  }
  return ready > 0;
}

void FaultAgent::reportHits() {
  const std::lock_guard lock(mutex_);
  for (auto& [fault, installed] : link_faults_) {
    const std::uint64_t hits = nics_.fabric->hits(installed.id);
    if (std::exchange(installed.reported, hits) != hits)
      supervisor_.sendReport(LinkHitsReport{fault, hits});
  }
}

ExecReply FaultAgent::handle(const FaultSubscription& command) {
  supervisor_.setSubscription(command);
  return {};
}

ExecReply FaultAgent::handle(const ResumeThread& /*command*/) {
  supervisor_.resume(false);
  return {};
}

ExecReply FaultAgent::handle(const AddLinkFault& command) {
  const std::lock_guard lock(mutex_);
  link_faults_[command.fault].id = nics_.fabric->add(
      {.effect = command.effect,
       .nics = command.nic ? std::vector{nics_.gids.at(*command.nic)} : nics_.gids,
       .one_way = command.one_way,
       .delay = command.delay,
       .jitter = command.jitter,
       .chance = command.chance,
       .limit = command.limit,
       .bytes_per_second = command.bytes_per_second,
       .seed = command.seed,
       .also_sent = true});
  return {};
}

ExecReply FaultAgent::handle(const RemoveLinkFault& command) {
  const std::lock_guard lock(mutex_);
  const auto entry = link_faults_.extract(command.fault);
  if (!entry) return {};
  nics_.fabric->remove(entry.mapped().id);
  return nics_.fabric->hits(entry.mapped().id);
}

ExecReply FaultAgent::handle(const TearDownQps& command) {
  return verbs_->tearDownQps(
      command.how, [&](const VerbsSite& site) { return (command.nics >> site.nic & 1) != 0; });
}

ExecReply FaultAgent::handle(const ReleaseCompletions& /*command*/) {
  verbs_->releaseCompletions();
  return {};
}

ExecReply FaultAgent::handle(const SetPortUp& command) {
  nics_.fabric->device()->setPortUp(command.nic, command.up, command.silent);
  return {};
}

ExecReply FaultAgent::handle(const SetDeviceFailed& command) {
  nics_.fabric->device()->setFailed(command.nic, command.failed);
  return {};
}

ExecReply FaultAgent::handle(const ChangeGid& command) {
  SoftGid gid = nics_.gids.at(command.nic);
  gid[kNetworkByte] = command.network;
  nics_.fabric->device()->changeGid(command.nic, gid);
  return {};
}

ExecReply FaultAgent::handle(const OverrunCqs& command) {
  return nics_.fabric->device()->overrunCqs(command.nic);
}

}  // namespace moonquake::preload
