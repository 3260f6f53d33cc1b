// A process's connection to its supervisor, `moonquake exec`. Without a supervisor, the process has
// no faults and prints its reports to stderr. Thread-safe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string_view>

#include "engine/util/file_descriptor.h"
#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"

namespace moonquake::preload {

class SupervisorClient final : public VerbsFaults {
 public:
  SupervisorClient();

  const ProcessSetup& setup() const { return setup_; }
  /// Returns -1 if there is no supervisor.
  int commandSocket() const { return command_socket_.fd(); }
  /// A forked child calls this, so that the supervisor notices when the parent exits.
  void disconnect();

  bool sendReport(const ProcessReport& report) const;
  ExecReply request(const ProcessReport& report);
  void reportNotice(std::string_view what) const;
  void reportMisuse(std::string_view what) const;
  /// If the supervisor has subscribed to this point, reports it and blocks until `resume`.
  void pauseAt(TriggerPoint point);
  /// Ends the wait in `pauseAt`. With `permanently`, later calls do not wait either.
  void resume(bool permanently);
  void setSubscription(FaultSubscription subscription) { subscription_ = subscription; }

  int failCall(VerbsCall call, const VerbsSite& site) override;
  ibv_wc_status failWork(const ibv_send_wr& wr, const VerbsSite& site) override;
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& wr, const VerbsSite& site) override;
  bool holdCompletion(const VerbsSite& site) override;

 private:
  ExecReply queryIfSubscribed(const FaultQuery& query);

  ProcessSetup setup_;
  FileDescriptor report_socket_;
  FileDescriptor command_socket_;
  std::mutex request_mutex_;
  std::mutex pause_mutex_;
  std::mutex mutex_;
  std::condition_variable resumed_;
  bool paused_ = false;
  bool unsupervised_ = false;
  alignas(std::uint64_t) std::atomic<FaultSubscription> subscription_{};
};

}  // namespace moonquake::preload
