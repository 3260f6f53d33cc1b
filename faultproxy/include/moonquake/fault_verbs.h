// A Verbs that injects faults into another, whether a real NIC or the software device.
//
// Threading. Every method is thread-safe. It draws no random numbers and reads no clock: what it
// does follows from the order of calls and from the answers of its VerbsFaults.
#pragma once

#include <moonquake/forwarding_verbs.h>
#include <moonquake/verbs_counts.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake {

/// The calls that can be made to fail. An MR or a QP whose destruction has failed goes on working.
enum class VerbsCall : std::uint8_t {
  kOpenDevice,
  kQueryDevice,
  kQueryPort,
  kQueryGid,
  kAllocPd,
  kRegMr,
  kCreateCq,
  kPollCq,
  kReqNotifyCq,
  kCreateQp,
  kModifyQp,
  kQueryQp,
  kPostSend,
  kPostRecv,
  kGetAsyncEvent,
  kDeregMr,
  kDestroyQp,
};

/// libibverbs' name without its prefix, such as "reg_mr".
std::string_view toString(VerbsCall call);
std::vector<VerbsCall> verbsCalls();

/// Where a call, a work request or a completion belongs.
struct VerbsSite {
  int nic = -1;  ///< The device's place in `deviceNames`.
  /// The GID at a QP's other end, from the `modifyQp` that names it on. So never for `createQp`.
  std::optional<ibv_gid> peer{};
};

/// Decides faults. Each default injects none. One FaultVerbs calls these one at a time, on any
/// thread and under its lock, so they must not call it.
class VerbsFaults {
 public:
  virtual ~VerbsFaults() = default;

  /// The errno with which the call fails, having done nothing, or 0. A post asks for each work
  /// request in turn, so a chain can be refused in the middle.
  virtual int failCall(VerbsCall /*call*/, const VerbsSite& /*site*/) { return 0; }

  /// The status with which work that is being posted fails. Earlier work ends as it would have;
  /// this moves no byte; its QP goes to the error state; later work is flushed, and not asked
  /// about.
  virtual ibv_wc_status failWork(const ibv_send_wr& /*work*/, const VerbsSite& /*site*/) {
    return IBV_WC_SUCCESS;
  }

  /// Which bit to invert, modulo the payload's size, in the destination of a read or write that is
  /// being posted. The source is never changed. The local buffer must be host memory.
  virtual std::optional<std::uint64_t> flipBit(const ibv_send_wr& /*work*/,
                                               const VerbsSite& /*site*/) {
    return std::nullopt;
  }

  /// Whether a completion is kept from the poller. Asked as it is polled, and again at each
  /// `releaseCompletions`. A QP's completions stay in order.
  virtual bool holdCompletion(const VerbsSite& /*site*/) { return false; }
};

enum class QpTeardown : std::uint8_t {
  kError,    ///< Its work is flushed.
  kReset,    ///< Its work is lost silently.
  kDestroy,  ///< Likewise. Its owner's handle can still be destroyed; other calls give EINVAL.
};

/// Use an object only through the Verbs that made it.
class FaultVerbs : public ForwardingVerbs {
 public:
  explicit FaultVerbs(std::shared_ptr<Verbs> inner, std::shared_ptr<VerbsFaults> faults = nullptr);
  ~FaultVerbs() override;

  /// Kills, behind their owner's back, the connected QPs that `chosen` accepts (all, if it is
  /// null). Returns how many. `chosen` runs under the lock.
  std::size_t tearDownQps(QpTeardown how,
                          const std::function<bool(const VerbsSite&)>& chosen = nullptr);
  /// Call this when a hold ends: it lets through what is no longer held, and wakes the pollers.
  void releaseCompletions();
  VerbsCounts counts() const;

  ibv_context* openDevice(const std::string& name) override;
  int closeDevice(ibv_context* context) override;
  int queryDevice(ibv_context* context, ibv_device_attr* attr) override;
  int queryPort(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override;
  int queryGid(ibv_context* context, std::uint8_t port, int index, ibv_gid_entry* gid) override;

  ibv_pd* allocPd(ibv_context* context) override;
  int deallocPd(ibv_pd* pd) override;
  ibv_mr* regMr(ibv_pd* pd, void* addr, std::size_t length, int access) override;
  /// Fails when `regMr` would.
  ibv_mr* regDmabufMr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                      int fd, int access) override;
  int deregMr(ibv_mr* mr) override;

  ibv_cq* createCq(ibv_context* context, int entries) override;
  int destroyCq(ibv_cq* cq) override;
  int pollCq(ibv_cq* cq, int max_entries, ibv_wc* completions) override;
  int reqNotifyCq(ibv_cq* cq) override;

  ibv_qp* createQp(ibv_pd* pd, ibv_qp_init_attr* attr) override;
  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override;
  int queryQp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) override;
  int destroyQp(ibv_qp* qp) override;
  int postSend(ibv_qp* qp, ibv_send_wr* work, ibv_send_wr** refused) override;
  int postRecv(ibv_qp* qp, ibv_recv_wr* work, ibv_recv_wr** refused) override;

  int getAsyncEvent(ibv_context* context, ibv_async_event* event) override;
  std::unique_ptr<Watch> watchCq(ibv_cq* cq, Executor& executor, Closure handler) override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace moonquake
