#include "faultproxy/soft_rdma/preload/supervisor_connection.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "faultproxy/hardware/descriptor_limit.h"
#include "faultproxy/hardware/hardware_verbs.h"
#include "faultproxy/soft_rdma/fabric/abstract_socket_address.h"
#include "faultproxy/soft_rdma/ibverbs_shim/completions.h"
#include "faultproxy/soft_rdma/preload/process_nics.h"

namespace moonquake::preload {
namespace {

constexpr Duration kHitReportInterval = std::chrono::milliseconds(20);

FileDescriptor connectToSupervisor() {
  const char* name = std::getenv(kSupervisorEnvVar);
  if (name == nullptr) return {};
  const soft::AbstractSocketAddress address(name);
  FileDescriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool connected =
      fd && connect(fd.fd(), address.get(), address.size) == 0 && soft::peerPidIfSameUser(fd.fd());
  return connected ? std::move(fd) : FileDescriptor();
}

void printLine(std::string_view what) {
  std::fputs(fmt::format("moonquake: {}\n", what).c_str(), stderr);
}

/// Reports each trigger point that a verbs call reaches, and pauses the calling thread there if a
/// fault waits for it.
class TriggerPointVerbs final : public FaultVerbs {
 public:
  TriggerPointVerbs(std::shared_ptr<Verbs> inner, std::shared_ptr<VerbsFaults> faults,
                    SupervisorConnection& supervisor)
      : FaultVerbs(std::move(inner), std::move(faults)), supervisor_(supervisor) {}

  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    if (const int error = FaultVerbs::modifyQp(qp, attr, mask)) return error;
    if ((mask & IBV_QP_STATE) != 0 && attr->qp_state == IBV_QPS_RTR)
      supervisor_.pauseAt(TriggerPoint::kReadyToReceive);
    if ((mask & IBV_QP_SQ_PSN) != 0) supervisor_.pauseAt(TriggerPoint::kReadyToSend);
    return 0;
  }

  int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) override {
    supervisor_.pauseAt(TriggerPoint::kPosting);
    return FaultVerbs::postSend(qp, wr, bad_wr);
  }

 private:
  SupervisorConnection& supervisor_;
};

}  // namespace

SupervisorConnection::SupervisorConnection()
    : main_socket_(connectToSupervisor()),
      reply_socket_(main_socket_ ? connectToSupervisor() : FileDescriptor()),
      server_(main_socket_.fd(), reply_socket_.fd()) {
  if (auto given = server_.query<&ProcessUpcallHandler::setup>()) {
    setup_ = std::move(*given);
    if (setup_.in_lockstep) shim::yieldOftenWhilePolling();
    return;
  }
  disconnect();
  if (std::getenv(kSupervisorEnvVar) == nullptr) return;
  printLine(fmt::format(
      "{} has one software NIC and no faults: `moonquake exec` has ended, or is another user's, or "
      "is in another network namespace",
      program_invocation_short_name));
}

std::shared_ptr<Verbs> SupervisorConnection::attach(const ProcessNics& nics) {
  std::shared_ptr<Verbs> verbs = nics.verbs;
  HardwareVerbsOptions hardware{setup_.hardware, setup_.rails, /*finds_huge_pages=*/true};
  if (setup_.has_faults) {
    const auto faults = std::make_shared<rpc::RemoteVerbsFaults>(server_);
    const auto faulty = std::make_shared<TriggerPointVerbs>(verbs, faults, *this);
    agent_.emplace(faults, faulty, nics.fabric, nics.host);
    std::thread([this] { serve(); }).detach();
    verbs = faulty;
    hardware.hooks = faults;
  }
  server_.notifyAndPause<&ProcessUpcallHandler::onReady>(program_invocation_short_name, nics.host);
  verbs = std::make_shared<faultproxy::NicUseVerbs>(verbs, [this](faultproxy::NicUse use) {
    server_.notify<&ProcessUpcallHandler::onNicUse>(use);
  });
  limitDescriptors(setup_.hardware.descriptors);
  return std::make_shared<HardwareVerbs>(verbs, Env::system(), std::move(hardware));
}

void SupervisorConnection::serve() {
  pthread_setname_np(pthread_self(), "verbs-faults");
  ProcessControl& control = *this;
  do {
    reportHits();
    while (agent_->hasRules() && !server_.waitForCall(kHitReportInterval)) reportHits();
  } while (server_.serveCall<ProcessControl::Methods>(*agent_, control));
  // The supervisor has gone. A process that outlives it is left with a working network.
  setTriggerPoints(0);
  agent_->heal();
}

void SupervisorConnection::disconnect() {
  server_.disconnect();
  main_socket_ = {};
  reply_socket_ = {};
}

void SupervisorConnection::reportObjectCount(VerbsObjectKind kind, int change) {
  server_.notify<&ProcessUpcallHandler::onObjectCount>(kind, change);
}

void SupervisorConnection::reportNotice(std::string_view what) {
  if (!server_.notify<&ProcessUpcallHandler::onNotice>(what)) printLine(what);
}

void SupervisorConnection::reportMisuse(std::string_view what) {
  if (!server_.notify<&ProcessUpcallHandler::onMisuse>(what))
    printLine(fmt::format("misuse: {}", what));
}

void SupervisorConnection::reportHits() {
  if (!agent_) return;
  agent_->reportHits([this](RuleId rule, std::uint64_t hits) {
    server_.notify<&ProcessUpcallHandler::onHits>(rule, hits);
  });
}

void SupervisorConnection::pauseAt(TriggerPoint point) {
  if ((trigger_points_ & maskOf(point)) != 0)
    server_.notifyAndPause<&ProcessUpcallHandler::onTriggerPoint>(point);
}

}  // namespace moonquake::preload
