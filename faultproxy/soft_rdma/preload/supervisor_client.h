// A process's line to `moonquake exec`. Without one, it has no faults and prints what it has to
// say. Thread-safe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string_view>

#include "faultproxy/soft_rdma/fabric/owned_fd.h"
#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"

namespace moonquake::preload {

class SupervisorLine final : public VerbsFaults {
 public:
  SupervisorLine();

  const Setup& setup() const { return setup_; }
  /// -1 if there is no supervisor.
  int orders() const { return orders_.get(); }
  /// In a forked child, so that the supervisor sees the parent's end.
  void hangUp();

  bool tell(const Report& report) const;
  Answer ask(const Report& report);
  void remark(std::string_view what) const;
  void misuse(std::string_view what) const;
  void reach(Moment moment);
  /// Ends the wait in `reach`; with `for_good`, all later ones too.
  void goOn(bool for_good);
  void setInterest(Interest interest) { interest_ = interest; }

  int failCall(VerbsCall call, const VerbsSite& site) override;
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override;
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override;
  bool holdCompletion(const VerbsSite& site) override;

 private:
  Answer askIfWanted(const Question& question);

  Setup setup_;
  soft::OwnedFd reports_;
  soft::OwnedFd orders_;
  std::mutex asking_;
  std::mutex reaching_;
  std::mutex mutex_;
  std::condition_variable went_on_;
  bool waiting_ = false;
  bool unsupervised_ = false;
  alignas(std::uint64_t) std::atomic<Interest> interest_{};
};

}  // namespace moonquake::preload
