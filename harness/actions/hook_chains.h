// The hooks that one node's fault decorators consult for each operation: one for each active fault,
// oldest first. The first hook that hits an operation decides its result, except that delays add
// up.
#pragma once

#include <moonquake/env.h>
#include <moonquake/fault_proxy_transport.h>
#include <moonquake/fault_verbs.h>

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "faultproxy/hardware/hardware_verbs.h"
#include "faultproxy/rpc/fault_queries.h"

namespace moonquake::harness {

class TransportHookChain : public TransportFaults {
 public:
  bool failInstall() override;
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override;
  Duration delaySubmit(const std::vector<Request>& requests) override;
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override;

  std::vector<std::shared_ptr<TransportFaults>> hooks;
};

class VerbsHook : public VerbsFaults, public HardwareHooks {
 public:
  /// Returns the kinds of query that it may answer with a fault.
  virtual rpc::QueryMask queries() const { return rpc::kAllQueries; }
};

class VerbsHookChain : public VerbsHook {
 public:
  int failCall(VerbsCall call, const VerbsSite& site) override;
  ibv_wc_status failWork(const ibv_send_wr& wr, const VerbsSite& site) override;
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& wr, const VerbsSite& site) override;
  bool holdCompletion(const VerbsSite& site) override;
  Duration delayCall(VerbsCall call, const VerbsSite& site) override;
  rpc::QueryMask queries() const override;
  bool resolveAddress(const VerbsSite& site) override {
    return !address_resolver || address_resolver(site);
  }

  std::vector<std::shared_ptr<VerbsHook>> hooks;
  /// The cluster sets it, since the answer depends on other nodes and on the network.
  std::function<bool(const VerbsSite&)> address_resolver;
};

/// `call` is "listen", "accept", "connect", "read" or "write". The hook returns an errno, or 0.
using StreamFaultHook = std::function<int(std::string_view call, Purpose purpose)>;

struct StreamHookChain {
  int failCall(std::string_view call, Purpose purpose) const;

  std::vector<std::shared_ptr<StreamFaultHook>> hooks;
};

/// All the hook chains of one node.
class NodeFaultHooks {
 public:
  const std::shared_ptr<TransportHookChain>& transport(TransportType type);
  const std::shared_ptr<VerbsHookChain>& verbs() const { return verbs_; }
  StreamHookChain& streams() { return streams_; }

 private:
  StreamHookChain streams_;
  std::map<TransportType, std::shared_ptr<TransportHookChain>> transports_;
  std::shared_ptr<VerbsHookChain> verbs_ = std::make_shared<VerbsHookChain>();
};

}  // namespace moonquake::harness
