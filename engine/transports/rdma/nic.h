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

/// The owner of a QP, to which its NIC reports. Either method may destroy it.
class QpUser {
 public:
  virtual ~QpUser() = default;
  virtual void onCompletion(const ibv_wc& completion) = 0;
  /// Must destroy the QP.
  virtual void onNicFault(const std::string& why) = 0;
};

/// One device: its protection domain, its one CQ, and its events. Belongs to the network executor,
/// but for the methods under "Opening", which can be slow.
class Nic {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void onPortUp(const Nic& nic) = 0;
    /// Its QPs are gone, and all else that was made on it is void. Must not close it yet.
    virtual void onNicLost(const Nic& nic, const std::string& why) = 0;
  };

  Nic(const Runtime& runtime, Verbs& verbs, Owner& owner, int index, std::string name);

  // Opening. On any thread, one at a time; the first two only while it is stopped.

  /// Closes it first. After an error it is not open.
  Status open();
  /// It must have no memory but its own. After an error it is not open, but keeps what the driver
  /// would not destroy, for the next call.
  Status close();
  bool isOpen() const { return open_; }
  Status registerMemory(std::uint64_t address, std::uint64_t length, int access, Mr& mr) const;
  /// `address` is what work requests call the byte at `offset`.
  Status registerDmabuf(int fd, std::uint64_t offset, std::uint64_t address, std::uint64_t length,
                        int access, Mr& mr) const;
  /// Whether it is open, and the kernel lists it, as it does not a software device.
  bool inSysfs() const { return isOpen() && context_->device->ibdev_path[0] != 0; }
  /// Also for one who has a QP on it.
  const ibv_device_attr& limits() const { return limits_; }

  /// It must be open.
  void start();
  /// Its users must have closed their QPs. It fails, and can be called again, while the driver
  /// refuses to destroy one.
  Status stop();
  /// In place of closing, for a NIC that is about to be destroyed and could not be stopped or
  /// closed.
  void abandon();
  bool usable() const { return usable_; }
  std::uint32_t queueDepth() const { return queue_depth_; }
  /// The longest payload that any of its QPs takes within a work request.
  std::uint32_t inlineBytes() const { return inline_bytes_; }

  int index() const { return index_; }
  const std::string& name() const { return name_; }
  const Runtime& runtime() const { return runtime_; }
  Verbs& verbs() const { return verbs_; }
  /// Only while it is usable.
  ibv_context* context() const { return context_.get(); }
  Absentees& absentees() { return absentees_; }

  /// Until `detach`, the user gets the completions whose `wr_id` is `tag`. The QP is for `port`.
  Status createQp(QpUser& user, std::uint32_t depth, Qp& qp, Port& port, std::uint64_t& tag);
  void detach(std::uint64_t tag) { users_.erase(tag); }
  QpReaper& reaper() { return reaper_; }
  /// Exists while a QP does.
  CompletionQueue& cq() { return *cq_; }

  ProbeTarget probeTarget() const;
  ibv_sge probeSource() const;

 private:
  struct Attachment {
    QpUser* user;
    const ibv_qp* qp;
    Port port;
  };

  template <typename Handle>
  Status own(typename Handle::pointer object, std::string_view call, Handle& handle) const;
  Status makeObjects();
  Status ensureCq();
  void dispatch(const ibv_wc& completion);
  void handleEvents();
  void handleEvent(const ibv_async_event& event);
  void checkPort();
  void failUsers(const std::string& why,
                 const std::function<bool(const Attachment&)>& chosen = nullptr);
  void loseCq(const std::string& why);
  void lose(const std::string& why);

  const Runtime& runtime_;
  Verbs& verbs_;
  Owner& owner_;
  const int index_;
  const std::string name_;
  bool open_ = false;
  bool usable_ = false;
  std::uint32_t queue_depth_ = 0;
  std::uint32_t inline_bytes_ = 64;
  bool port_up_ = true;
  Context context_;
  ibv_device_attr limits_{};
  Pd pd_;
  /// Probes are read from one half, and land in the other. It shares no page, since libibverbs may
  /// keep registered pages from a forked child.
  os::Mapping probe_memory_;
  std::uint32_t probe_bytes_ = 0;
  Mr probe_mr_;
  Cq device_cq_;
  std::unique_ptr<CompletionQueue> cq_;
  bool cq_lost_ = false;
  QpReaper reaper_{verbs_, runtime_.reporter};
  std::map<std::uint64_t, Attachment> users_;
  std::uint64_t tags_issued_ = 0;
  Absentees absentees_{runtime_.env};
  std::unique_ptr<Watch> watch_;
  std::unique_ptr<Timer> poll_timer_;
};

}  // namespace moonquake::rdma
