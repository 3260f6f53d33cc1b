#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/runtime.h"
#include "engine/rdma/completion_queue.h"
#include "engine/rdma/handles.h"
#include "engine/rdma/messages.h"
#include "engine/rdma/port.h"

namespace moonquake::rdma {

/// The owner of a QP, to which its NIC reports. Either method may destroy it.
class QpUser {
 public:
  virtual ~QpUser() = default;
  virtual void onCompletion(const ibv_wc& completion) = 0;
  /// Must destroy the QP.
  virtual void onNicFault(const std::string& why) = 0;
};

/// One open device: its protection domain, its one CQ, and its events. Belongs to the network
/// executor, but for `registerMemory` and the constants.
class Nic {
 public:
  /// `on_port_up` runs when the device says that its port is back.
  Nic(const Runtime& runtime, Verbs& verbs, int index, Closure on_port_up);

  Status open(const std::string& name);

  int index() const { return index_; }
  const Runtime& runtime() const { return runtime_; }
  Verbs& verbs() const { return verbs_; }
  const ibv_device_attr& limits() const { return limits_; }
  Status readPort(Port& port) const;

  Status registerMemory(std::uint64_t address, std::uint64_t length, int access, Mr& mr) const;

  /// Until `detach`, the user gets the completions whose `wr_id` is `tag`.
  Status createQp(QpUser& user, std::uint32_t depth, Qp& qp, std::uint64_t& tag);
  void detach(std::uint64_t tag) { users_.erase(tag); }
  /// Exists while a QP does.
  CompletionQueue& cq() { return *cq_; }

  ProbeTarget probeTarget() const;
  ibv_sge probeSource() const;

 private:
  struct Attachment {
    QpUser* user;
    const ibv_qp* qp;
  };

  template <typename Owner>
  Status own(typename Owner::pointer object, std::string_view call, Owner& owner) const;
  Status ensureCq();
  void dispatch(const ibv_wc& completion);
  void handleEvents();
  void handleEvent(const ibv_async_event& event);
  /// Of one QP or, with null, of all.
  void failUsers(const ibv_qp* qp, const std::string& why);
  void loseCq(const std::string& why);

  const Runtime& runtime_;
  Verbs& verbs_;
  const int index_;
  const Closure on_port_up_;
  Context context_;
  ibv_device_attr limits_{};
  Pd pd_;
  std::vector<std::byte> probe_memory_;  ///< Probes are read from one half, and land in the other.
  Mr probe_mr_;
  std::unique_ptr<CompletionQueue> cq_;
  bool cq_lost_ = false;
  std::map<std::uint64_t, Attachment> users_;
  std::uint64_t tags_issued_ = 0;
  std::unique_ptr<Watch> watch_;
};

}  // namespace moonquake::rdma
