#include "engine/transports/rdma/nic.h"

#include <algorithm>
#include <cerrno>

#include "engine/util/leak.h"

namespace moonquake::rdma {
namespace {

// The port is polled in case an async event is lost. If a port fails while it has work, the
// watchdog notices sooner.
constexpr Duration kPortPollWhileUp = std::chrono::milliseconds(500);
constexpr Duration kPortPollWhileDown = std::chrono::milliseconds(100);

}  // namespace

Nic::Nic(const EngineRuntime& runtime, Verbs& verbs, Delegate& delegate, int index,
         std::string name)
    : runtime_(runtime),
      verbs_(verbs),
      delegate_(delegate),
      index_(index),
      name_(std::move(name)),
      poll_timer_(runtime.network.makeTimer([this] { handleEvents(); })) {}

template <typename Handle>
Status Nic::wrapHandle(typename Handle::pointer object, std::string_view call,
                       Handle& handle) const {
  if (object == nullptr) return verbsError(call, errno);
  handle = Handle(object, {&verbs_, &runtime_.reporter});
  return {};
}

Status Nic::open() {
  if (Status status = close(); !status.ok()) return status;
  const Status status = createResources();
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

void Nic::leakResources() {
  if (!context_) return;
  reaper_.leakAll();
  rdma::leakHandle(device_cq_);
  rdma::leakHandle(probe_mr_);
  rdma::leakHandle(pd_);
  rdma::leakHandle(context_);
  leak(std::make_shared<os::MemoryMapping>(std::move(probe_memory_)));
}

void Nic::start() {
  usable_ = true;
  queue_depth_ =
      std::min<std::uint32_t>(runtime_.settings.rdma.queue_depth, device_attr_.max_qp_wr);
  watch_ = verbs_.watchDevice(context_.get(), runtime_.network, [this] { handleEvents(); });
  poll_timer_->arm(runtime_.env.now() + kPortPollWhileUp);
}

Status Nic::stop() {
  usable_ = false;
  poll_timer_->cancel();
  watch_.reset();
  if (Status status = reaper_.retryAll(); !status.ok()) return status.withContext(name_);
  cq_.reset();
  return {};
}

Status Nic::createResources() {
  if (Status s = wrapHandle(verbs_.openDevice(name_), "open_device", context_); !s.ok()) return s;
  if (const int error = verbs_.queryDevice(context_.get(), &device_attr_); error != 0) {
    return verbsError("query_device", error);
  }
  if (Status s = wrapHandle(verbs_.allocPd(context_.get()), "alloc_pd", pd_); !s.ok()) return s;

  probe_bytes_ =
      std::min<std::uint64_t>(runtime_.settings.rdma.slice_bytes, device_attr_.max_mr_size / 2);
  const std::size_t bytes = std::size_t{2} * probe_bytes_;
  if (Status s = os::MemoryMapping::mapOwn(FileDescriptor(), bytes, probe_memory_); !s.ok())
    return s;
  return registerMemory(reinterpret_cast<std::uint64_t>(probe_memory_.data()), bytes,
                        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, probe_mr_);
}

Status Nic::registerMemory(std::uint64_t address, std::uint64_t length, int access,
                           MrHandle& mr) const {
  return wrapHandle(verbs_.regMr(pd_.get(), reinterpret_cast<void*>(address), length, access),
                    "reg_mr", mr);
}

Status Nic::registerDmabuf(int fd, std::uint64_t offset, std::uint64_t address,
                           std::uint64_t length, int access, MrHandle& mr) const {
  return wrapHandle(verbs_.regDmabufMr(pd_.get(), offset, length, address, fd, access),
                    "reg_dmabuf_mr", mr);
}

ProbeTarget Nic::probeTarget() const {
  const ibv_sge source = probeSource();
  return {source.addr + source.length, source.length, probe_mr_->rkey};
}

ibv_sge Nic::probeSource() const {
  return {reinterpret_cast<std::uint64_t>(probe_memory_.data()), probe_bytes_, probe_mr_->lkey};
}

Status Nic::ensureCq() {
  if (cq_ && !cq_failed_) return {};
  if (Status status = reaper_.retryAll(); !status.ok()) return status;
  cq_.reset();
  cq_failed_ = false;
  if (Status status = destroy(device_cq_); !status.ok()) return status;
  const int capacity =
      std::min(std::max<int>(runtime_.settings.rdma.cq_size, CompletionQueue::kMinCapacity),
               device_attr_.max_cqe);
  Status created = wrapHandle(verbs_.createCq(context_.get(), capacity), "create_cq", device_cq_);
  if (!created.ok()) return created;
  cq_ = std::make_unique<CompletionQueue>(
      verbs_, runtime_.network, device_cq_.get(), capacity,
      [this](const ibv_wc& wc) { dispatch(wc); },
      [this](const Status& error) { onCqError(error.message()); });
  return {};
}

Status Nic::createQp(QpEventHandler& handler, std::uint32_t depth, QpHandle& qp, PortAddress& port,
                     std::uint64_t& wr_id) {
  if (!usable_) return Status::Unavailable(name_ + " is not usable");
  const PortQueryResult query = queryPortAddress(
      verbs_, context_.get(), runtime_.settings.rdma.port, runtime_.settings.rdma.gid_index);
  if (!query.status.ok()) return query.status;
  port = query.port;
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
  // Verbs has no query for the maximum inline size, so the only way to find it is to try.
  ibv_qp* new_qp = create(max_inline_bytes_);
  if (new_qp == nullptr && errno == EINVAL && max_inline_bytes_ > 0) {
    new_qp = create(0);
    if (new_qp != nullptr) max_inline_bytes_ = 0;
  }
  if (Status status = wrapHandle(new_qp, "create_qp", qp); !status.ok()) return status;
  wr_id = ++last_wr_id_;
  qps_.emplace(wr_id, QpEntry{&handler, qp.get(), port});
  return {};
}

void Nic::dispatch(const ibv_wc& wc) {
  // Completions are matched by `wr_id`, because those of a destroyed QP stay in the CQ, and its QP
  // number may already have been reused.
  const auto found = qps_.find(wc.wr_id);
  if (found == qps_.end()) return reaper_.onCompletion(wc);
  found->second.handler->onCompletion(wc);
}

void Nic::handleEvents() {
  ibv_async_event event{};
  while (usable_ && verbs_.getAsyncEvent(context_.get(), &event) == 0) handleEvent(event);
  reaper_.retryAll();
  if (usable_) checkPort();
}

// This queries the port itself, because an event may be missing, late, or about an address that we
// do not use.
void Nic::checkPort() {
  const PortQueryResult query = queryPortAddress(
      verbs_, context_.get(), runtime_.settings.rdma.port, runtime_.settings.rdma.gid_index);
  if (query.error == EIO || query.error == ENODEV) return onDeviceLost(query.status.message());
  if (query.status.ok()) {
    failQps("the port's address has changed",
            [&query](const QpEntry& qp_entry) { return qp_entry.port != query.port; });
    if (!std::exchange(port_up_, true)) delegate_.onPortUp(*this);
  } else if (query.error == 0) {
    port_up_ = false;
    failQps(query.status.message());
  }
  poll_timer_->arm(runtime_.env.now() + (port_up_ ? kPortPollWhileUp : kPortPollWhileDown));
}

void Nic::handleEvent(const ibv_async_event& event) {
  const std::string why = std::string("device event: ") + ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_PORT_ERR:
      if (event.element.port_num != runtime_.settings.rdma.port) break;
      port_up_ = false;
      failQps(why);
      break;
    case IBV_EVENT_CQ_ERR:
      if (cq_ && event.element.cq == device_cq_.get()) onCqError(why);
      break;
    case IBV_EVENT_DEVICE_FATAL:
      onDeviceLost(why);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      failQps(why, [&event](const QpEntry& qp_entry) { return qp_entry.qp == event.element.qp; });
      break;
    default:
      break;
  }
}

void Nic::failQps(const std::string& why, const std::function<bool(const QpEntry&)>& predicate) {
  // Failing a QP removes it from the map, and may remove others.
  for (auto entry = qps_.begin(); entry != qps_.end();) {
    const auto [wr_id, found] = *entry;
    if (!predicate || predicate(found)) found.handler->onNicError(why);
    entry = qps_.upper_bound(wr_id);
  }
}

void Nic::onCqError(const std::string& why) {
  failQps(why);
  cq_failed_ = true;
}

void Nic::onDeviceLost(const std::string& why) {
  usable_ = false;
  failQps(why);
  delegate_.onNicLost(*this, why);
}

}  // namespace moonquake::rdma
