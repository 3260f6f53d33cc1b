// The front of the device: turns the program's handles into objects, under the lock.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <moonquake/soft_rdma.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "faultproxy/soft_rdma/device/device_state.h"
#include "faultproxy/soft_rdma/device/handle_table.h"
#include "faultproxy/soft_rdma/device/soft_context.h"
#include "faultproxy/soft_rdma/device/soft_cq.h"
#include "faultproxy/soft_rdma/device/soft_mr.h"
#include "faultproxy/soft_rdma/device/soft_nic.h"
#include "faultproxy/soft_rdma/device/soft_qp.h"
#include "faultproxy/soft_rdma/device/soft_srq.h"
#include "faultproxy/soft_rdma/device/srq_verbs.h"

namespace moonquake::soft {

class Host final : public SoftRdma, public SharedReceives {
 public:
  Host(std::shared_ptr<Env> env, std::shared_ptr<SoftWire> wire, SoftRdmaOptions options);
  ~Host() override;

  // The hardware's side, in host.cpp.
  void receive(const SoftPacket& packet) override;
  VerbsCounts counts() override;
  void memoryFreed(const void* addr, std::size_t length) override;
  void setPortUp(std::size_t nic, bool up, bool silent) override;
  void changeGid(std::size_t nic, const SoftGid& gid) override;
  std::size_t overrunCqs(std::size_t nic) override;
  void setFailed(std::size_t nic, bool failed) override;

  // The program's side, in host_verbs.cpp.
  std::vector<std::string> deviceNames() override;
  ibv_context* openDevice(const std::string& name) override;
  int closeDevice(ibv_context* handle) override;
  int queryDevice(ibv_context* handle, ibv_device_attr* attr) override;
  int queryPort(ibv_context* handle, std::uint8_t port, ibv_port_attr* attr) override;
  int queryGid(ibv_context* handle, std::uint8_t port, int index, ibv_gid_entry* gid) override;
  ibv_pd* allocPd(ibv_context* handle) override;
  int deallocPd(ibv_pd* handle) override;
  ibv_mr* regMr(ibv_pd* handle, void* addr, std::size_t length, int access) override;
  ibv_mr* regDmabufMr(ibv_pd* handle, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                      int fd, int access) override;
  int deregMr(ibv_mr* handle) override;
  ibv_cq* createCq(ibv_context* handle, int entries) override;
  int destroyCq(ibv_cq* handle) override;
  int pollCq(ibv_cq* handle, int max_entries, ibv_wc* completions) override;
  int reqNotifyCq(ibv_cq* handle) override;
  ibv_qp* createQp(ibv_pd* handle, ibv_qp_init_attr* attr) override;
  int modifyQp(ibv_qp* handle, ibv_qp_attr* attr, int mask) override;
  int queryQp(ibv_qp* handle, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) override;
  int destroyQp(ibv_qp* handle) override;
  int postSend(ibv_qp* handle, ibv_send_wr* work, ibv_send_wr** refused) override;
  int postRecv(ibv_qp* handle, ibv_recv_wr* work, ibv_recv_wr** refused) override;
  int getAsyncEvent(ibv_context* handle, ibv_async_event* event) override;
  std::unique_ptr<Watch> watchCq(ibv_cq* handle, Executor& executor, Closure handler) override;
  std::unique_ptr<Watch> watchDevice(ibv_context* handle, Executor& executor,
                                     Closure handler) override;
  ibv_srq* createSrq(ibv_pd* handle, ibv_srq_init_attr* init) override;
  int destroySrq(ibv_srq* handle) override;
  int postSrqRecv(ibv_srq* handle, ibv_recv_wr* work, ibv_recv_wr** refused) override;

 private:
  ibv_mr* addRegion(ibv_pd* handle, int refusal, Range range, int access,
                    std::shared_ptr<std::byte> mapped);
  /// Null, with the misuse reported, if the handle names nothing.
  template <typename Handle, typename Object>
  Object* find(const HandleTable<Handle, Object>& table, const Handle* handle,
               std::string_view call);
  template <typename Work>
  int post(ibv_qp* handle, Work* work, Work** refused, int (QueuePair::*post_one)(const Work&),
           std::string_view call);
  bool inUse(const Parent& object, const Nic& nic, std::string_view call);
  void expectUnwatched(const Waker& waker, const Nic& nic, std::string_view call);

  Chassis chassis_;
  std::vector<std::unique_ptr<Nic>> nics_;
  HandleTable<ibv_context, Context> contexts_;
  HandleTable<ibv_pd, ProtectionDomain> pds_;
  HandleTable<ibv_mr, MemoryRegion> mrs_;
  HandleTable<ibv_cq, CompletionQueue> cqs_;
  HandleTable<ibv_srq, SharedQueue> srqs_;
  HandleTable<ibv_qp, QueuePair> qps_;
};

}  // namespace moonquake::soft
