#include "faultproxy/soft_rdma/preload/supervisor_client.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

namespace moonquake::preload {
namespace {

soft::OwnedFd dialSupervisor(const char* name, Setup& setup) {
  const SocketName address(name);
  soft::OwnedFd line(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const bool answered = line && connect(line.get(), address.get(), address.size) == 0 &&
                        sameUser(line.get()) && receiveMessage(line.get(), setup);
  return answered ? std::move(line) : soft::OwnedFd();
}

/// A thread that was cancelled while it waited would leave its answer to the next.
class NoCancelling {
 public:
  NoCancelling() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~NoCancelling() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

void printLine(std::string_view what) {
  std::fputs(fmt::format("moonquake: {}\n", what).c_str(), stderr);
}

}  // namespace

SupervisorLine::SupervisorLine() {
  const char* name = std::getenv(kSupervisorVariable);
  if (name == nullptr) return;
  reports_ = dialSupervisor(name, setup_);
  Setup same;
  if (reports_) orders_ = dialSupervisor(name, same);
  if (orders_ && sendMessage(orders_.get(), Report(TakesOrders{setup_.process}))) return;
  hangUp();
  setup_ = {};
  printLine(fmt::format(
      "{} has one software NIC and no faults: `moonquake exec` has ended, or is another user's, or "
      "is in another network namespace",
      program_invocation_short_name));
}

void SupervisorLine::hangUp() {
  reports_ = soft::OwnedFd();
  orders_ = soft::OwnedFd();
}

bool SupervisorLine::tell(const Report& report) const {
  const int result = errno;
  const bool sent = sendMessage(reports_.get(), report);
  errno = result;
  return sent;
}

Answer SupervisorLine::ask(const Report& report) {
  const NoCancelling whole;
  Answer answer;
  if (const std::lock_guard lock(asking_); tell(report)) receiveMessage(reports_.get(), answer);
  return answer;
}

void SupervisorLine::remark(std::string_view what) const {
  if (!tell(Remarked{what})) printLine(what);
}

void SupervisorLine::misuse(std::string_view what) const {
  if (!tell(Misused{what})) printLine(fmt::format("misuse: {}", what));
}

void SupervisorLine::reach(Moment moment) {
  if ((interest_.load().moments & Interest::bit(moment)) == 0) return;
  const NoCancelling whole;
  const std::lock_guard one_at_a_time(reaching_);
  std::unique_lock lock(mutex_);
  waiting_ = tell(moment);
  went_on_.wait(lock, [this] { return !waiting_ || unsupervised_; });
}

void SupervisorLine::goOn(bool for_good) {
  const std::lock_guard lock(mutex_);
  waiting_ = false;
  unsupervised_ |= for_good;
  went_on_.notify_all();
}

Answer SupervisorLine::askIfWanted(const Question& question) {
  return (interest_.load().questions & question.bit()) != 0 ? ask(question) : std::nullopt;
}

int SupervisorLine::failCall(VerbsCall call, const VerbsSite& site) {
  return static_cast<int>(askIfWanted({Question::kFailCall, site.nic, call}).value_or(0));
}

ibv_wc_status SupervisorLine::failWork(const ibv_send_wr& /*work*/, const VerbsSite& site) {
  return static_cast<ibv_wc_status>(
      askIfWanted({Question::kFailWork, site.nic}).value_or(IBV_WC_SUCCESS));
}

std::optional<std::uint64_t> SupervisorLine::flipBit(const ibv_send_wr& /*work*/,
                                                     const VerbsSite& site) {
  return askIfWanted({Question::kFlipBit, site.nic});
}

bool SupervisorLine::holdCompletion(const VerbsSite& site) {
  return askIfWanted({Question::kHoldCompletion, site.nic}).value_or(0) != 0;
}

}  // namespace moonquake::preload
