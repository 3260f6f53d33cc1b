// A transport's fault hooks, which query the harness about each operation, since the harness holds
// the faults. They send queries only while a fault on that transport is active.
#pragma once

#include <moonquake/fault_proxy_transport.h>

#include <atomic>

#include "faultproxy/rpc/server.h"
#include "harness/live/protocol/node_upcall_handler.h"

namespace moonquake::live {

class RemoteTransportFaults final : public TransportFaults {
 public:
  RemoteTransportFaults(rpc::Server& rpc, TransportType type) : rpc_(rpc), type_(type) {}

  void setEnabled(bool enabled) { enabled_.store(enabled, std::memory_order_relaxed); }

  bool failInstall() override { return query<&NodeUpcallHandler::failInstall>(false); }
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override {
    return query<&NodeUpcallHandler::refuseSubmit>(std::nullopt, requests);
  }
  Duration delaySubmit(const std::vector<Request>& requests) override {
    return query<&NodeUpcallHandler::delaySubmit>(Duration(0), requests);
  }
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    return query<&NodeUpcallHandler::corruptStatus>(actual, request, actual);
  }

 private:
  template <auto Method, typename... Args>
  rpc::ResultOf<Method> query(rpc::ResultOf<Method> no_fault, const Args&... args) {
    if (!enabled_.load(std::memory_order_relaxed)) return no_fault;
    return rpc_.query<Method>(type_, args...).value_or(no_fault);
  }

  rpc::Server& rpc_;
  TransportType type_;
  std::atomic<bool> enabled_;
};

}  // namespace moonquake::live
