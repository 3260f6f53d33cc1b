#include "faultproxy/soft_rdma/preload/supervisor_client.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

namespace moonquake::preload {
namespace {

FileDescriptor connectToSupervisor(const char* name, ProcessSetup& setup) {
  const AbstractSocketAddress address(name);
  FileDescriptor fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const bool connected = fd && connect(fd.fd(), address.get(), address.size) == 0 &&
                         peerPidIfSameUser(fd.fd()) && receiveMessage(fd.fd(), setup);
  return connected ? std::move(fd) : FileDescriptor();
}

/// Disables pthread cancellation in a scope. A thread that was cancelled while it waited would
/// leave its reply for the next thread to read.
class ScopedThreadCancelDisable {
 public:
  ScopedThreadCancelDisable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_state_); }
  ~ScopedThreadCancelDisable() { pthread_setcancelstate(saved_state_, nullptr); }

 private:
  int saved_state_ = 0;
};

void printLine(std::string_view what) {
  std::fputs(fmt::format("moonquake: {}\n", what).c_str(), stderr);
}

}  // namespace

SupervisorClient::SupervisorClient() {
  const char* name = std::getenv(kSupervisorEnvVar);
  if (name == nullptr) return;
  report_socket_ = connectToSupervisor(name, setup_);
  ProcessSetup same;
  if (report_socket_) command_socket_ = connectToSupervisor(name, same);
  if (command_socket_ &&
      sendMessage(command_socket_.fd(), ProcessReport(CommandSocketHello{setup_.process})))
    return;
  disconnect();
  setup_ = {};
  printLine(fmt::format(
      "{} has one software NIC and no faults: `moonquake exec` has ended, or is another user's, or "
      "is in another network namespace",
      program_invocation_short_name));
}

void SupervisorClient::disconnect() {
  report_socket_ = FileDescriptor();
  command_socket_ = FileDescriptor();
}

bool SupervisorClient::sendReport(const ProcessReport& report) const {
  const int saved_errno = errno;
  const bool sent = sendMessage(report_socket_.fd(), report);
  errno = saved_errno;
  return sent;
}

ExecReply SupervisorClient::request(const ProcessReport& report) {
  const ScopedThreadCancelDisable no_cancel;
  ExecReply reply;
  if (const std::lock_guard lock(request_mutex_); sendReport(report))
    receiveMessage(report_socket_.fd(), reply);
  return reply;
}

void SupervisorClient::reportNotice(std::string_view what) const {
  if (!sendReport(NoticeReport{what})) printLine(what);
}

void SupervisorClient::reportMisuse(std::string_view what) const {
  if (!sendReport(MisuseReport{what})) printLine(fmt::format("misuse: {}", what));
}

void SupervisorClient::pauseAt(TriggerPoint point) {
  if ((subscription_.load().trigger_points & FaultSubscription::bit(point)) == 0) return;
  const ScopedThreadCancelDisable no_cancel;
  const std::lock_guard one_at_a_time(pause_mutex_);
  std::unique_lock lock(mutex_);
  paused_ = sendReport(point);
  resumed_.wait(lock, [this] { return !paused_ || unsupervised_; });
}

void SupervisorClient::resume(bool permanently) {
  const std::lock_guard lock(mutex_);
  paused_ = false;
  unsupervised_ |= permanently;
  resumed_.notify_all();
}

ExecReply SupervisorClient::queryIfSubscribed(const FaultQuery& query) {
  return (subscription_.load().queries & query.bit()) != 0 ? request(query) : std::nullopt;
}

int SupervisorClient::failCall(VerbsCall call, const VerbsSite& site) {
  return static_cast<int>(queryIfSubscribed({FaultQuery::kFailCall, site.nic, call}).value_or(0));
}

ibv_wc_status SupervisorClient::failWork(const ibv_send_wr& /*wr*/, const VerbsSite& site) {
  return static_cast<ibv_wc_status>(
      queryIfSubscribed({FaultQuery::kFailWork, site.nic}).value_or(IBV_WC_SUCCESS));
}

std::optional<std::uint64_t> SupervisorClient::flipBit(const ibv_send_wr& /*wr*/,
                                                       const VerbsSite& site) {
  return queryIfSubscribed({FaultQuery::kFlipBit, site.nic});
}

bool SupervisorClient::holdCompletion(const VerbsSite& site) {
  return queryIfSubscribed({FaultQuery::kHoldCompletion, site.nic}).value_or(0) != 0;
}

}  // namespace moonquake::preload
