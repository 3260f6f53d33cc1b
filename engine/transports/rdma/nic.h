#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/platform/os/shared_file.h"
#include "engine/transports/rdma/completion_queue.h"
#include "engine/transports/rdma/messages.h"
#include "engine/transports/rdma/port_address.h"
#include "engine/transports/rdma/qp_reaper.h"
#include "engine/transports/rdma/unreachable_gids.h"
#include "engine/transports/rdma/verbs_handles.h"

namespace moonquake::rdma {

/// The owner of a QP, to which the NIC reports completions and errors. Either method may destroy
/// the handler.
class QpEventHandler {
 public:
  virtual ~QpEventHandler() = default;
  virtual void onCompletion(const ibv_wc& wc) = 0;
  /// This must destroy the QP.
  virtual void onNicError(const std::string& why) = 0;
};

/// One RDMA device, with its protection domain, its single CQ and its async events. Belongs to the
/// network executor, except for the methods under "Opening and registering", which can be slow.
class Nic {
 public:
  /// Receives the NIC's state changes. NicSet implements this.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    virtual void onPortUp(const Nic& nic) = 0;
    /// The NIC's QPs are gone, and all its other verbs objects are invalid. The delegate must not
    /// close the NIC inside this call.
    virtual void onNicLost(const Nic& nic, const std::string& why) = 0;
  };

  Nic(const EngineRuntime& runtime, Verbs& verbs, Delegate& delegate, int index, std::string name);

  // Opening and registering. These run on any thread, one at a time. `open` and `close` may be
  // called only while the NIC is stopped.

  /// Closes the device if necessary, and opens it. After an error it is not open.
  Status open();
  /// No buffer may still be registered with it. After an error it is not open, but it keeps the
  /// objects that the driver refused to destroy, for the next call.
  Status close();
  bool isOpen() const { return open_; }
  Status registerMemory(std::uint64_t address, std::uint64_t length, int access,
                        MrHandle& mr) const;
  /// `address` is the iova by which work requests refer to the byte at `offset`.
  Status registerDmabuf(int fd, std::uint64_t offset, std::uint64_t address, std::uint64_t length,
                        int access, MrHandle& mr) const;
  /// Returns whether it is open and listed in sysfs, which a software device is not.
  bool inSysfs() const { return isOpen() && context_->device->ibdev_path[0] != 0; }
  /// The owner of a QP on this NIC may also call this, on the network executor.
  const ibv_device_attr& deviceAttr() const { return device_attr_; }

  /// Starts handling events, and makes the NIC usable. It must be open.
  void start();
  /// All QPs must have been closed. It fails, and can be called again, while the driver refuses to
  /// destroy one of them.
  Status stop();
  /// Leaves the verbs objects to the kernel. This replaces `close` for a NIC that is about to be
  /// destroyed and could not be stopped or closed.
  void leakResources();
  bool usable() const { return usable_; }
  std::uint32_t queueDepth() const { return queue_depth_; }
  /// Returns the longest payload that its QPs can send inline.
  std::uint32_t maxInlineBytes() const { return max_inline_bytes_; }

  int index() const { return index_; }
  const std::string& name() const { return name_; }
  const EngineRuntime& runtime() const { return runtime_; }
  Verbs& verbs() const { return verbs_; }
  /// The context is valid only while the NIC is usable.
  ibv_context* context() const { return context_.get(); }
  UnreachableGids& unreachableGids() { return unreachable_gids_; }

  /// Creates an RC QP, and sets `port` to the address for which it was made. Until `detach`, the
  /// handler gets the completions that carry `wr_id`.
  Status createQp(QpEventHandler& handler, std::uint32_t depth, QpHandle& qp, PortAddress& port,
                  std::uint64_t& wr_id);
  void detach(std::uint64_t wr_id) { qps_.erase(wr_id); }
  QpReaper& reaper() { return reaper_; }
  /// The CQ exists for as long as any QP does.
  CompletionQueue& cq() { return *cq_; }

  ProbeTarget probeTarget() const;
  ibv_sge probeSource() const;

 private:
  struct QpEntry {
    QpEventHandler* handler;
    const ibv_qp* qp;
    PortAddress port;
  };

  template <typename Handle>
  Status wrapHandle(typename Handle::pointer object, std::string_view call, Handle& handle) const;
  Status createResources();
  Status ensureCq();
  void dispatch(const ibv_wc& wc);
  void handleEvents();
  void handleEvent(const ibv_async_event& event);
  void checkPort();
  void failQps(const std::string& why,
               const std::function<bool(const QpEntry&)>& predicate = nullptr);
  void onCqError(const std::string& why);
  void onDeviceLost(const std::string& why);

  const EngineRuntime& runtime_;
  Verbs& verbs_;
  Delegate& delegate_;
  const int index_;
  const std::string name_;
  bool open_ = false;
  bool usable_ = false;
  std::uint32_t queue_depth_ = 0;
  std::uint32_t max_inline_bytes_ = 64;
  bool port_up_ = true;
  ContextHandle context_;
  ibv_device_attr device_attr_{};
  PdHandle pd_;
  /// Probes are sent from one half of this memory, and received in the other. It has its own pages,
  /// because libibverbs may hide registered pages from a forked child.
  os::MemoryMapping probe_memory_;
  std::uint32_t probe_bytes_ = 0;
  MrHandle probe_mr_;
  CqHandle device_cq_;
  std::unique_ptr<CompletionQueue> cq_;
  bool cq_failed_ = false;
  QpReaper reaper_{verbs_, runtime_.reporter};
  /// The key is the `wr_id` that all of a QP's work requests carry.
  std::map<std::uint64_t, QpEntry> qps_;
  std::uint64_t last_wr_id_ = 0;
  UnreachableGids unreachable_gids_{runtime_.env};
  std::unique_ptr<Watch> watch_;
  std::unique_ptr<Timer> poll_timer_;
};

}  // namespace moonquake::rdma
