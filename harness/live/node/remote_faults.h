// Fault hooks that query the harness about each operation, since the harness holds the faults, with
// their chances and limits. They send queries only while a fault on that kind of operation is
// active.
#pragma once

#include <moonquake/fault_proxy_transport.h>
#include <moonquake/fault_verbs.h>

#include <atomic>

#include "harness/live/node/node_rpc_server.h"

namespace moonquake::live {

class FaultQueryClient {
 public:
  explicit FaultQueryClient(NodeRpcServer& rpc) : rpc_(rpc) {}

  void setEnabled(bool enabled) { enabled_.store(enabled, std::memory_order_relaxed); }

 protected:
  template <auto Method, typename... Args>
  ResultOf<Method> query(ResultOf<Method> no_fault, const Args&... args) {
    return enabled_.load(std::memory_order_relaxed) ? rpc_.query<Method>(args...) : no_fault;
  }

 private:
  NodeRpcServer& rpc_;
  std::atomic<bool> enabled_;
};

class RemoteTransportFaults final : public TransportFaults, public FaultQueryClient {
 public:
  RemoteTransportFaults(NodeRpcServer& rpc, TransportType type)
      : FaultQueryClient(rpc), type_(type) {}

  bool failInstall() override { return query<&NodeUpcallHandler::failInstall>(false, type_); }
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override {
    return query<&NodeUpcallHandler::refuseSubmit>(std::nullopt, type_, requests);
  }
  Duration delaySubmit(const std::vector<Request>& requests) override {
    return query<&NodeUpcallHandler::delaySubmit>(Duration(0), type_, requests);
  }
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    return query<&NodeUpcallHandler::corruptStatus>(actual, type_, request, actual);
  }

 private:
  TransportType type_;
};

class RemoteVerbsFaults final : public VerbsFaults, public FaultQueryClient {
 public:
  using FaultQueryClient::FaultQueryClient;

  int failCall(VerbsCall call, const VerbsSite& site) override {
    return query<&NodeUpcallHandler::failCall>(0, call, site);
  }
  ibv_wc_status failWork(const ibv_send_wr& wr, const VerbsSite& site) override {
    return query<&NodeUpcallHandler::failWork>(IBV_WC_SUCCESS, withoutPointers(wr), site);
  }
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& wr, const VerbsSite& site) override {
    return query<&NodeUpcallHandler::flipBit>(std::nullopt, withoutPointers(wr), site);
  }
  bool holdCompletion(const VerbsSite& site) override {
    return query<&NodeUpcallHandler::holdCompletion>(false, site);
  }

 private:
  static ibv_send_wr withoutPointers(ibv_send_wr wr) {
    wr.next = nullptr;
    wr.sg_list = nullptr;
    wr.num_sge = 0;
    return wr;
  }
};

}  // namespace moonquake::live
