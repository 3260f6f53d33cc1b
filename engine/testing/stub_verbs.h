#pragma once

#include <moonquake/verbs.h>

#include <cstdlib>

namespace moonquake::test {

/// A Verbs whose every call aborts. A test overrides the few calls that it expects.
class StubVerbs : public Verbs {
 public:
  std::vector<std::string> deviceNames() override { std::abort(); }
  ibv_context* openDevice(const std::string&) override { std::abort(); }
  int closeDevice(ibv_context*) override { std::abort(); }
  int queryDevice(ibv_context*, ibv_device_attr*) override { std::abort(); }
  int queryPort(ibv_context*, std::uint8_t, ibv_port_attr*) override { std::abort(); }
  int queryGid(ibv_context*, std::uint8_t, int, ibv_gid_entry*) override { std::abort(); }
  ibv_pd* allocPd(ibv_context*) override { std::abort(); }
  int deallocPd(ibv_pd*) override { std::abort(); }
  ibv_mr* regMr(ibv_pd*, void*, std::size_t, int) override { std::abort(); }
  ibv_mr* regDmabufMr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int) override {
    std::abort();
  }
  int deregMr(ibv_mr*) override { std::abort(); }
  ibv_cq* createCq(ibv_context*, int) override { std::abort(); }
  int destroyCq(ibv_cq*) override { std::abort(); }
  int pollCq(ibv_cq*, int, ibv_wc*) override { std::abort(); }
  int reqNotifyCq(ibv_cq*) override { std::abort(); }
  ibv_qp* createQp(ibv_pd*, ibv_qp_init_attr*) override { std::abort(); }
  int modifyQp(ibv_qp*, ibv_qp_attr*, int) override { std::abort(); }
  int queryQp(ibv_qp*, ibv_qp_attr*, int, ibv_qp_init_attr*) override { std::abort(); }
  int destroyQp(ibv_qp*) override { std::abort(); }
  int postSend(ibv_qp*, ibv_send_wr*, ibv_send_wr**) override { std::abort(); }
  int postRecv(ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) override { std::abort(); }
  int getAsyncEvent(ibv_context*, ibv_async_event*) override { std::abort(); }
  std::unique_ptr<Watch> watchCq(ibv_cq*, Executor&, Closure) override { std::abort(); }
  std::unique_ptr<Watch> watchDevice(ibv_context*, Executor&, Closure) override { std::abort(); }
};

}  // namespace moonquake::test
