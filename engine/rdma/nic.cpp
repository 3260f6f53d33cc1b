#include "engine/rdma/nic.h"

#include <algorithm>
#include <cerrno>

namespace moonquake::rdma {
namespace {

constexpr std::uint64_t kMaxProbeBytes = 64 << 10;

}  // namespace

Nic::Nic(const Runtime& runtime, Verbs& verbs, int index, Closure on_port_up)
    : runtime_(runtime), verbs_(verbs), index_(index), on_port_up_(std::move(on_port_up)) {}

template <typename Owner>
Status Nic::own(typename Owner::pointer object, std::string_view call, Owner& owner) const {
  if (object == nullptr) return verbsError(call, errno);
  owner = Owner(object, {&verbs_, &runtime_.reporter});
  return {};
}

Status Nic::open(const std::string& name) {
  if (Status s = own(verbs_.openDevice(name), "open_device", context_); !s.ok()) return s;
  if (const int error = verbs_.queryDevice(context_.get(), &limits_); error != 0) {
    return verbsError("query_device", error);
  }
  if (Status s = own(verbs_.allocPd(context_.get()), "alloc_pd", pd_); !s.ok()) return s;

  probe_memory_.resize(2 * std::min<std::uint64_t>({runtime_.settings.rdma.slice_bytes,
                                                    kMaxProbeBytes, limits_.max_mr_size / 2}));
  Status status =
      registerMemory(reinterpret_cast<std::uint64_t>(probe_memory_.data()), probe_memory_.size(),
                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, probe_mr_);
  if (!status.ok()) return status;
  watch_ = verbs_.watchDevice(context_.get(), runtime_.network, [this] { handleEvents(); });
  return {};
}

Status Nic::readPort(Port& port) const {
  return rdma::readPort(verbs_, context_.get(), runtime_.settings.rdma.gid_index, port);
}

Status Nic::registerMemory(std::uint64_t address, std::uint64_t length, int access, Mr& mr) const {
  return own(verbs_.regMr(pd_.get(), reinterpret_cast<void*>(address), length, access), "reg_mr",
             mr);
}

ProbeTarget Nic::probeTarget() const {
  const ibv_sge source = probeSource();
  return {source.addr + source.length, source.length, probe_mr_->rkey};
}

ibv_sge Nic::probeSource() const {
  return {reinterpret_cast<std::uint64_t>(probe_memory_.data()),
          static_cast<std::uint32_t>(probe_memory_.size() / 2), probe_mr_->lkey};
}

Status Nic::ensureCq() {
  if (std::exchange(cq_lost_, false)) cq_.reset();
  if (cq_) return {};
  const int capacity = std::min(static_cast<int>(runtime_.settings.rdma.cq_size), limits_.max_cqe);
  Cq cq;
  if (Status s = own(verbs_.createCq(context_.get(), capacity), "create_cq", cq); !s.ok()) return s;
  cq_ = std::make_unique<CompletionQueue>(
      verbs_, runtime_.network, std::move(cq), capacity,
      [this](const ibv_wc& completion) { dispatch(completion); },
      [this](const Status& trouble) { loseCq(trouble.message()); });
  return {};
}

Status Nic::createQp(QpUser& user, std::uint32_t depth, Qp& qp, std::uint64_t& tag) {
  if (Status status = ensureCq(); !status.ok()) return status;
  ibv_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = cq_->get();
  attr.cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1};
  attr.qp_type = IBV_QPT_RC;
  if (Status s = own(verbs_.createQp(pd_.get(), &attr), "create_qp", qp); !s.ok()) return s;
  tag = ++tags_issued_;
  users_.emplace(tag, Attachment{&user, qp.get()});
  return {};
}

void Nic::dispatch(const ibv_wc& completion) {
  // The completions of a destroyed QP stay in the CQ, and its number may already be another's.
  const auto attached = users_.find(completion.wr_id);
  if (attached != users_.end()) attached->second.user->onCompletion(completion);
}

void Nic::handleEvents() {
  ibv_async_event event{};
  while (verbs_.getAsyncEvent(context_.get(), &event) == 0) handleEvent(event);
}

void Nic::handleEvent(const ibv_async_event& event) {
  const std::string why = std::string("device event: ") + ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
      if (event.element.port_num == kPortNumber) failUsers(nullptr, why);
      break;
    case IBV_EVENT_PORT_ACTIVE:
      on_port_up_();
      break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_DEVICE_FATAL:
      loseCq(why);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      failUsers(event.element.qp, why);
      break;
    default:
      break;
  }
}

void Nic::failUsers(const ibv_qp* qp, const std::string& why) {
  // A user's failure removes it from the map, and may remove others.
  for (auto entry = users_.begin(); entry != users_.end();) {
    const auto [tag, attached] = *entry;
    if (qp == nullptr || attached.qp == qp) attached.user->onNicFault(why);
    entry = users_.upper_bound(tag);
  }
}

void Nic::loseCq(const std::string& why) {
  failUsers(nullptr, why);
  cq_lost_ = true;
}

}  // namespace moonquake::rdma
