#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/control/engine_runtime.h"
#include "engine/transports/rdma/abandoned_connects.h"
#include "engine/transports/rdma/completion_queue.h"
#include "engine/transports/rdma/device.h"
#include "engine/transports/rdma/messages.h"
#include "engine/transports/rdma/port_address.h"
#include "engine/transports/rdma/qp_reaper.h"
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

/// One port of a device, with its QPs and their single CQ. Belongs to the network executor, on
/// which it makes no call that blocks. The methods that do block say so, and run on other threads.
class Nic final : private Device::Subscriber {
 public:
  /// Receives the NIC's state changes. NicSet implements this.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    /// The port has come up, or has another address.
    virtual void onPortUp(const Nic& nic) = 0;
    /// The NIC's QPs are gone, and all its other verbs objects are invalid. The delegate must not
    /// close the NIC inside this call.
    virtual void onNicLost(const Nic& nic, const std::string& why) = 0;
  };

  Nic(Device& device, std::uint8_t port, Delegate& delegate, int index);

  /// Learns the port's address, which blocks. Call it before `start`, on any thread.
  void open() { first_query_ = queryAddress(); }
  /// Destroys the CQ, which blocks. It runs on any thread while the NIC is stopped. After an error
  /// it can be called again.
  Status close();

  Device& device() const { return device_; }
  std::uint8_t port() const { return port_; }
  const ibv_device_attr& deviceAttr() const { return device_.attr(); }
  /// Returns the port's last known address, which is empty while the port is down.
  const std::optional<PortAddress>& address() const { return address_; }
  /// Says why there is no address, or is OK.
  const Status& portStatus() const { return port_status_; }
  /// Asks the device for the port's address, which blocks.
  PortQueryResult queryAddress() const;

  /// Starts handling events, and makes the NIC usable. Its device must be open.
  void start();
  /// All QPs must have been closed. It fails, and can be called again, until they have been
  /// destroyed and no worker uses the NIC.
  Status stop();
  /// Leaves the verbs objects to the kernel. This replaces `close` for a NIC that is about to be
  /// destroyed and could not be stopped or closed.
  void leakResources();
  bool usable() const { return usable_; }
  /// Returns the longest payload that its QPs can send inline.
  std::uint32_t maxInlineBytes() const { return max_inline_bytes_; }

  int index() const { return index_; }
  /// Returns the device's name, followed by ":" and the port unless that is the first.
  const std::string& name() const { return name_; }
  const EngineRuntime& runtime() const { return runtime_; }
  Verbs& verbs() const { return verbs_; }
  /// The context is valid only while the NIC is usable.
  ibv_context* context() const { return device_.context(); }

  /// Returns the `wr_id` for a new QP. Until `detach`, the handler gets the completions that carry
  /// it, and the NIC's errors.
  std::uint64_t attach(QpEventHandler& handler);
  /// Runs `done` when there is a working CQ or none can be made, possibly at once.
  void prepareCq(PendingStop::Callback done);
  /// Creates an RC QP, which blocks. `prepareCq` must have succeeded since the `attach`.
  Status createQp(std::uint32_t depth, std::uint32_t receives, QpHandle& qp);
  /// `port` is the address for which the QP was made.
  void onQpCreated(std::uint64_t wr_id, const ibv_qp* qp, const PortAddress& port);
  void detach(std::uint64_t wr_id) { qps_.erase(wr_id); }
  QpReaper& reaper() { return reaper_; }
  AbandonedConnects& abandonedConnects() { return abandoned_connects_; }
  /// The CQ exists for as long as any QP does.
  CompletionQueue& cq() { return *cq_; }

  ProbeTarget probeTarget() const { return device_.probeTarget(); }
  ibv_sge probeSource() const { return device_.probeSource(); }

 private:
  struct QpEntry {
    QpEventHandler* handler;
    const ibv_qp* qp = nullptr;  ///< Null until it has been created.
    PortAddress port{};
  };

  void replaceCq();
  void finishCq(const Status& status);
  void dispatch(const ibv_wc& wc);
  void handleEvents();
  void onDeviceReadable() override { handleEvents(); }
  void onAsyncEvent(const ibv_async_event& event) override;
  void checkPort();
  void onPortQueried(const PortQueryResult& query);
  void setAddress(const PortAddress& address);
  void setPortDown(const Status& why);
  void failQps(const std::string& why,
               const std::function<bool(const QpEntry&)>& predicate = nullptr);
  void onCqError(const std::string& why);
  void onDeviceLost(const std::string& why) override;

  Device& device_;
  const std::uint8_t port_;
  const EngineRuntime& runtime_;
  Verbs& verbs_;
  Delegate& delegate_;
  const int index_;
  const std::string name_;
  bool usable_ = false;
  std::atomic<std::uint32_t> max_inline_bytes_{64};
  PortQueryResult first_query_;
  std::optional<PortAddress> address_;
  Status port_status_;
  bool querying_ = false;
  bool query_outdated_ = false;  ///< Whether the port may have changed since that query began.
  /// Where the partition was last found in the port's P_Key table.
  std::atomic<std::uint16_t> last_pkey_index_{0};
  CqHandle device_cq_;  ///< A worker owns it while `creating_cq_` is set.
  std::unique_ptr<CompletionQueue> cq_;
  bool cq_failed_ = false;
  bool creating_cq_ = false;
  std::vector<PendingStop::Callback> cq_waiters_;
  QpReaper reaper_{runtime_.env, runtime_.network, runtime_.workers, verbs_, runtime_.reporter};
  AbandonedConnects abandoned_connects_;
  /// The key is the `wr_id` that all of a QP's work requests carry.
  std::map<std::uint64_t, QpEntry> qps_;
  std::uint64_t last_wr_id_ = 0;
  std::unique_ptr<Timer> poll_timer_;
};

}  // namespace moonquake::rdma
