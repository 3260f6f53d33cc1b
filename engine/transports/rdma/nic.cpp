#include "engine/transports/rdma/nic.h"

#include <algorithm>
#include <cerrno>

#include "engine/util/leak.h"

namespace moonquake::rdma {
namespace {

// For the event that never comes. A port that dies under work is the watchdog's business.
constexpr Duration kPollWhileUp = std::chrono::milliseconds(500);
constexpr Duration kPollWhileDown = std::chrono::milliseconds(100);

}  // namespace

Nic::Nic(const Runtime& runtime, Verbs& verbs, Owner& owner, int index, std::string name)
    : runtime_(runtime),
      verbs_(verbs),
      owner_(owner),
      index_(index),
      name_(std::move(name)),
      poll_timer_(runtime.network.makeTimer([this] { handleEvents(); })) {}

template <typename Handle>
Status Nic::own(typename Handle::pointer object, std::string_view call, Handle& handle) const {
  if (object == nullptr) return verbsError(call, errno);
  handle = Handle(object, {&verbs_, &runtime_.reporter});
  return {};
}

Status Nic::open() {
  if (Status status = close(); !status.ok()) return status;
  const Status status = makeObjects();
  open_ = status.ok();
  if (!open_) close();
  return status.withContext(name_);
}

Status Nic::close() {
  open_ = false;
  Status status = destroy(device_cq_);
  if (status.ok()) status = destroy(probe_mr_);
  if (status.ok()) status = destroy(pd_);
  if (status.ok()) context_.reset();
  return status.withContext(name_);
}

void Nic::abandon() {
  if (!context_) return;
  reaper_.abandonAll();
  rdma::abandon(device_cq_);
  rdma::abandon(probe_mr_);
  rdma::abandon(pd_);
  rdma::abandon(context_);
  leak(std::make_shared<os::Mapping>(std::move(probe_memory_)));
}

void Nic::start() {
  usable_ = true;
  queue_depth_ = std::min<std::uint32_t>(runtime_.settings.rdma.queue_depth, limits_.max_qp_wr);
  watch_ = verbs_.watchDevice(context_.get(), runtime_.network, [this] { handleEvents(); });
  poll_timer_->arm(runtime_.env.now() + kPollWhileUp);
}

Status Nic::stop() {
  usable_ = false;
  poll_timer_->cancel();
  watch_.reset();
  if (Status status = reaper_.retryAll(); !status.ok()) return status.withContext(name_);
  cq_.reset();
  return {};
}

Status Nic::makeObjects() {
  if (Status s = own(verbs_.openDevice(name_), "open_device", context_); !s.ok()) return s;
  if (const int error = verbs_.queryDevice(context_.get(), &limits_); error != 0) {
    return verbsError("query_device", error);
  }
  if (Status s = own(verbs_.allocPd(context_.get()), "alloc_pd", pd_); !s.ok()) return s;

  probe_bytes_ =
      std::min<std::uint64_t>(runtime_.settings.rdma.slice_bytes, limits_.max_mr_size / 2);
  const std::size_t bytes = std::size_t{2} * probe_bytes_;
  if (Status s = os::Mapping::ofOwn(os::Descriptor(), bytes, probe_memory_); !s.ok()) return s;
  return registerMemory(reinterpret_cast<std::uint64_t>(probe_memory_.data()), bytes,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, probe_mr_);
}

Status Nic::registerMemory(std::uint64_t address, std::uint64_t length, int access, Mr& mr) const {
  return own(verbs_.regMr(pd_.get(), reinterpret_cast<void*>(address), length, access), "reg_mr",
             mr);
}

Status Nic::registerDmabuf(int fd, std::uint64_t offset, std::uint64_t address,
                           std::uint64_t length, int access, Mr& mr) const {
  return own(verbs_.regDmabufMr(pd_.get(), offset, length, address, fd, access), "reg_dmabuf_mr",
             mr);
}

ProbeTarget Nic::probeTarget() const {
  const ibv_sge source = probeSource();
  return {source.addr + source.length, source.length, probe_mr_->rkey};
}

ibv_sge Nic::probeSource() const {
  return {reinterpret_cast<std::uint64_t>(probe_memory_.data()), probe_bytes_, probe_mr_->lkey};
}

Status Nic::ensureCq() {
  if (cq_ && !cq_lost_) return {};
  if (Status status = reaper_.retryAll(); !status.ok()) return status;
  cq_.reset();
  cq_lost_ = false;
  if (Status status = destroy(device_cq_); !status.ok()) return status;
  const int capacity =
      std::min(std::max<int>(runtime_.settings.rdma.cq_size, CompletionQueue::kLeastCapacity),
               limits_.max_cqe);
  Status created = own(verbs_.createCq(context_.get(), capacity), "create_cq", device_cq_);
  if (!created.ok()) return created;
  cq_ = std::make_unique<CompletionQueue>(
      verbs_, runtime_.network, device_cq_.get(), capacity,
      [this](const ibv_wc& completion) { dispatch(completion); },
      [this](const Status& trouble) { loseCq(trouble.message()); });
  return {};
}

Status Nic::createQp(QpUser& user, std::uint32_t depth, Qp& qp, Port& port, std::uint64_t& tag) {
  if (!usable_) return Status::Unavailable(name_ + " is out of order");
  const PortReading reading = readPort(verbs_, context_.get(), runtime_.settings.rdma.port,
                                       runtime_.settings.rdma.gid_index);
  if (!reading.status.ok()) return reading.status;
  port = reading.port;
  if (Status status = ensureCq(); !status.ok()) return status;
  ibv_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = device_cq_.get();
  attr.qp_type = IBV_QPT_RC;
  const auto create = [&](std::uint32_t inline_bytes) {
    attr.cap = {.max_send_wr = depth,
                .max_recv_wr = 1,
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = inline_bytes};
    return verbs_.createQp(pd_.get(), &attr);
  };
  // Verbs has no way to ask how much a device takes inline, but to try.
  ibv_qp* made = create(inline_bytes_);
  if (made == nullptr && errno == EINVAL && inline_bytes_ > 0) {
    made = create(0);
    if (made != nullptr) inline_bytes_ = 0;
  }
  if (Status status = own(made, "create_qp", qp); !status.ok()) return status;
  tag = ++tags_issued_;
  users_.emplace(tag, Attachment{&user, qp.get(), port});
  return {};
}

void Nic::dispatch(const ibv_wc& completion) {
  // The completions of a destroyed QP stay in the CQ, and its number may already be another's.
  const auto attached = users_.find(completion.wr_id);
  if (attached == users_.end()) return reaper_.onCompletion(completion);
  attached->second.user->onCompletion(completion);
}

void Nic::handleEvents() {
  ibv_async_event event{};
  while (usable_ && verbs_.getAsyncEvent(context_.get(), &event) == 0) handleEvent(event);
  reaper_.retryAll();
  if (usable_) checkPort();
}

// The port itself is asked, as an event may be missing, late, or about an address that we do not
// use.
void Nic::checkPort() {
  const PortReading now = readPort(verbs_, context_.get(), runtime_.settings.rdma.port,
                                   runtime_.settings.rdma.gid_index);
  if (now.error == EIO || now.error == ENODEV) return lose(now.status.message());
  if (now.status.ok()) {
    failUsers("the port's address has changed",
              [&now](const Attachment& a) { return a.port != now.port; });
    if (!std::exchange(port_up_, true)) owner_.onPortUp(*this);
  } else if (now.error == 0) {
    port_up_ = false;
    failUsers(now.status.message());
  }
  poll_timer_->arm(runtime_.env.now() + (port_up_ ? kPollWhileUp : kPollWhileDown));
}

void Nic::handleEvent(const ibv_async_event& event) {
  const std::string why = std::string("device event: ") + ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
      if (event.element.port_num != runtime_.settings.rdma.port) break;
      port_up_ = false;
      failUsers(why);
      break;
    case IBV_EVENT_CQ_ERR:
      if (cq_ && event.element.cq == device_cq_.get()) loseCq(why);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      lose(why);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      failUsers(why, [&event](const Attachment& a) { return a.qp == event.element.qp; });
      break;
    default:
      break;
  }
}

void Nic::failUsers(const std::string& why, const std::function<bool(const Attachment&)>& chosen) {
  // A user's failure removes it from the map, and may remove others.
  for (auto entry = users_.begin(); entry != users_.end();) {
    const auto [tag, attached] = *entry;
    if (!chosen || chosen(attached)) attached.user->onNicFault(why);
    entry = users_.upper_bound(tag);
  }
}

void Nic::loseCq(const std::string& why) {
  failUsers(why);
  cq_lost_ = true;
}

void Nic::lose(const std::string& why) {
  usable_ = false;
  failUsers(why);
  owner_.onNicLost(*this, why);
}

}  // namespace moonquake::rdma
