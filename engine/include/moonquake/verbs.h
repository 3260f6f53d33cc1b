// The engine's seam to RDMA devices: the part of libibverbs that it uses, on libibverbs' structs.
//
// Each method behaves as the `ibv_` function of the same name, with one rule for failures: a method
// that returns a pointer returns null and sets errno, and one that returns an int returns a
// positive errno (but see `pollCq`). Callers read the structs' fields, and never pass them to
// libibverbs. All methods are thread-safe.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/env.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace moonquake {

class Verbs {
 public:
  virtual ~Verbs() = default;

  /// rdma-core. It has no devices on a machine with no RDMA driver.
  static std::shared_ptr<Verbs> system();

  /// In a stable order. A device's place in this list is its NIC index.
  virtual std::vector<std::string> deviceNames() = 0;
  virtual ibv_context* openDevice(const std::string& name) = 0;
  virtual int closeDevice(ibv_context* context) = 0;
  virtual int queryDevice(ibv_context* context, ibv_device_attr* attr) = 0;
  virtual int queryPort(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) = 0;
  /// As `ibv_query_gid_ex`: ENODATA for an empty index.
  virtual int queryGid(ibv_context* context, std::uint8_t port, int index, ibv_gid_entry* gid) = 0;

  virtual ibv_pd* allocPd(ibv_context* context) = 0;
  virtual int deallocPd(ibv_pd* pd) = 0;
  virtual ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int access) = 0;
  virtual ibv_mr* regDmabufMr(ibv_pd* pd, std::uint64_t offset, std::size_t length,
                              std::uint64_t iova, int fd, int access) = 0;
  virtual int deregMr(ibv_mr* mr) = 0;

  virtual ibv_cq* createCq(ibv_context* context, int entries) = 0;
  virtual int destroyCq(ibv_cq* cq) = 0;
  /// The number of completions, or a negative number.
  virtual int pollCq(ibv_cq* cq, int max_entries, ibv_wc* completions) = 0;
  /// Asks for one wake-up, at the next completion to be added. Poll once more after it.
  virtual int reqNotifyCq(ibv_cq* cq) = 0;

  virtual ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) = 0;
  virtual int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) = 0;
  virtual int queryQp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) = 0;
  virtual int destroyQp(ibv_qp* qp) = 0;
  virtual int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) = 0;
  virtual int postRecv(ibv_qp* qp, ibv_recv_wr* work, ibv_recv_wr** refused) = 0;

  /// Takes one event, already acknowledged, or returns EAGAIN. The object that it names may since
  /// have been destroyed: compare the pointer, and do not follow it.
  virtual int getAsyncEvent(ibv_context* context, ibv_async_event* event) = 0;

  /// These run `handler` on `executor`: for each wake-up that `reqNotifyCq` asked for, and when the
  /// device has new events or its link may have changed. A watch belongs to the executor, as a
  /// Timer does. An object has at most one, which is destroyed before it.
  virtual std::unique_ptr<Watch> watchCq(ibv_cq* cq, Executor& executor, Closure handler) = 0;
  virtual std::unique_ptr<Watch> watchDevice(ibv_context* context, Executor& executor,
                                             Closure handler) = 0;
};

}  // namespace moonquake
