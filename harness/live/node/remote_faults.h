// A node's decorators ask the harness about each operation, since that is where the faults are,
// with their chances and limits. They ask only while a fault on that kind of operation is in force.
#pragma once

#include <moonquake/fault_proxy_transport.h>
#include <moonquake/fault_verbs.h>

#include <atomic>

#include "harness/live/node/node_rpc_server.h"

namespace moonquake::live {

class Questioner {
 public:
  explicit Questioner(Uplink& uplink) : uplink_(uplink) {}

  void setAsking(bool asking) { asking_.store(asking, std::memory_order_relaxed); }

 protected:
  template <auto Method, typename... Args>
  ResultOf<Method> ask(ResultOf<Method> no_fault, const Args&... args) {
    return asking_.load(std::memory_order_relaxed) ? uplink_.ask<Method>(args...) : no_fault;
  }

 private:
  Uplink& uplink_;
  std::atomic<bool> asking_;
};

class TransportQuestions final : public TransportFaults, public Questioner {
 public:
  TransportQuestions(Uplink& uplink, TransportType type) : Questioner(uplink), type_(type) {}

  bool failInstall() override { return ask<&NodeListener::failInstall>(false, type_); }
  std::optional<std::size_t> refuseSubmit(const std::vector<Request>& requests) override {
    return ask<&NodeListener::refuseSubmit>(std::nullopt, type_, requests);
  }
  Duration delaySubmit(const std::vector<Request>& requests) override {
    return ask<&NodeListener::delaySubmit>(Duration(0), type_, requests);
  }
  TransferStatusEnum corruptStatus(const Request& request, TransferStatusEnum actual) override {
    return ask<&NodeListener::corruptStatus>(actual, type_, request, actual);
  }

 private:
  TransportType type_;
};

class VerbsQuestions final : public VerbsFaults, public Questioner {
 public:
  using Questioner::Questioner;

  int failCall(VerbsCall call, const VerbsSite& site) override {
    return ask<&NodeListener::failCall>(0, call, site);
  }
  ibv_wc_status failWork(const ibv_send_wr& work, const VerbsSite& site) override {
    return ask<&NodeListener::failWork>(IBV_WC_SUCCESS, withoutPointers(work), site);
  }
  std::optional<std::uint64_t> flipBit(const ibv_send_wr& work, const VerbsSite& site) override {
    return ask<&NodeListener::flipBit>(std::nullopt, withoutPointers(work), site);
  }
  bool holdCompletion(const VerbsSite& site) override {
    return ask<&NodeListener::holdCompletion>(false, site);
  }

 private:
  static ibv_send_wr withoutPointers(ibv_send_wr work) {
    work.next = nullptr;
    work.sg_list = nullptr;
    work.num_sge = 0;
    return work;
  }
};

}  // namespace moonquake::live
