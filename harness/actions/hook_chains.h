// What one node's decorators ask about each operation: the faults in force, oldest first. The first
// that hits an operation decides, except that delays add up.
#pragma once

#include <moonquake/env.h>
#include <moonquake/fault_proxy_transport.h>
#include <moonquake/fault_verbs.h>

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace moonquake::harness {

class TransportSeam : public TransportFaults {
 public:
  bool failInstall() override;
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override;
  Duration delaySubmit(const std::vector<Request>& requests) override;
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override;

  std::vector<std::shared_ptr<TransportFaults>> hooks;
};

class VerbsSeam : public VerbsFaults {
 public:
  int failCall(VerbsCall call, const VerbsSite& site) override;
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override;
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override;
  bool holdCompletion(const VerbsSite& site) override;

  std::vector<std::shared_ptr<VerbsFaults>> hooks;
};

/// Given "listen", "connect", "read" or "write"; returns an errno, or 0.
using StreamHook = std::function<int(std::string_view call, Purpose purpose)>;

struct StreamSeam {
  int failCall(std::string_view call, Purpose purpose) const;

  std::vector<std::shared_ptr<StreamHook>> hooks;
};

class Seams {
 public:
  const std::shared_ptr<TransportSeam>& transport(TransportType type);
  const std::shared_ptr<VerbsSeam>& verbs() const { return verbs_; }
  StreamSeam& streams() { return streams_; }

 private:
  StreamSeam streams_;
  std::map<TransportType, std::shared_ptr<TransportSeam>> transports_;
  std::shared_ptr<VerbsSeam> verbs_ = std::make_shared<VerbsSeam>();
};

}  // namespace moonquake::harness
