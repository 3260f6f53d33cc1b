#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "faultproxy/soft_rdma/device/qp_attributes.h"
#include "faultproxy/soft_rdma/device/soft_rdma_host.h"

namespace moonquake::soft {
namespace {

std::nullptr_t failWith(int error) {
  errno = error;
  return nullptr;
}

/// 0 if the object exists and its device has not failed under it, or else the errno.
int usable(const Context* context) {
  if (context == nullptr) return EINVAL;
  return context->lost() ? EIO : 0;
}

template <typename Object>
int usable(const Object* object) {
  return object == nullptr ? EINVAL : usable(&std::as_const(object->context()));
}

}  // namespace

template <typename Handle, typename Object>
Object* Host::find(const HandleTable<Handle, Object>& table, const Handle* handle,
                   std::string_view call) {
  Object* object = table.find(handle);
  if (object == nullptr) {
    chassis_.misuse(
        fmt::format("{} was given an object that is destroyed, or never existed", call));
  }
  return object;
}

bool Host::inUse(const Parent& object, const Nic& nic, std::string_view call) {
  if (object.children() == 0) return false;
  chassis_.misuse(fmt::format("{}: {} of an object that others still use", nic.name(), call));
  return true;
}

void Host::expectUnwatched(const Waker& waker, const Nic& nic, std::string_view call) {
  if (!waker.watched()) return;
  chassis_.misuse(fmt::format("{}: {} of an object that still has a watch", nic.name(), call));
}

std::vector<std::string> Host::deviceNames() {
  std::vector<std::string> names;
  names.reserve(nics_.size());
  for (const auto& nic : nics_) names.push_back(nic->name());
  return names;
}

ibv_context* Host::openDevice(const std::string& name) {
  const Chassis::Guard guard(chassis_);
  for (const auto& nic : nics_) {
    if (nic->name() == name) return nic->failed() ? failWith(EIO) : contexts_.add(*nic);
  }
  return failWith(ENODEV);
}

int Host::closeDevice(ibv_context* handle) {
  const Chassis::Guard guard(chassis_);
  Context* context = find(contexts_, handle, "closeDevice");
  if (context == nullptr) return EINVAL;
  if (inUse(*context, context->nic(), "closeDevice")) return EBUSY;
  expectUnwatched(context->waker(), context->nic(), "closeDevice");
  contexts_.remove(handle);
  return 0;
}

int Host::queryDevice(ibv_context* handle, ibv_device_attr* attr) {
  const Chassis::Guard guard(chassis_);
  const Context* context = find(contexts_, handle, "queryDevice");
  if (const int error = usable(context)) return error;
  *attr = context->nic().attributes();
  return 0;
}

int Host::queryPort(ibv_context* handle, std::uint8_t port, ibv_port_attr* attr) {
  const Chassis::Guard guard(chassis_);
  const Context* context = find(contexts_, handle, "queryPort");
  if (const int error = usable(context)) return error;
  if (port != kPort) return EINVAL;
  *attr = context->nic().port().attributes();
  return 0;
}

int Host::queryGid(ibv_context* handle, std::uint8_t port, int index, ibv_gid_entry* gid) {
  const Chassis::Guard guard(chassis_);
  const Context* context = find(contexts_, handle, "queryGid");
  if (const int error = usable(context)) return error;
  return port == kPort ? context->nic().port().queryGid(index, *gid) : EINVAL;
}

ibv_pd* Host::allocPd(ibv_context* handle) {
  const Chassis::Guard guard(chassis_);
  Context* context = find(contexts_, handle, "allocPd");
  if (const int error = usable(context)) return failWith(error);
  return pds_.add(*context);
}

int Host::deallocPd(ibv_pd* handle) {
  const Chassis::Guard guard(chassis_);
  const ProtectionDomain* pd = find(pds_, handle, "deallocPd");
  if (pd == nullptr) return EINVAL;
  if (inUse(*pd, pd->context().nic(), "deallocPd")) return EBUSY;
  pds_.remove(handle);
  return 0;
}

ibv_mr* Host::regMr(ibv_pd* handle, void* addr, std::size_t length, int access) {
  const Range range{reinterpret_cast<std::uintptr_t>(addr), length};
  const int refusal = MemoryRegion::check(range, access, chassis_.options().max_mr_size);
  return addRegion(handle, refusal, range, access, nullptr);
}

ibv_mr* Host::regDmabufMr(ibv_pd* handle, std::uint64_t offset, std::size_t length,
                          std::uint64_t iova, int fd, int access) {
  // As in the kernel, the two must lie alike in their pages.
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  if (offset % page != iova % page) return failWith(EINVAL);
  std::shared_ptr<std::byte> mapped = mapDmabuf(fd, {offset, length});
  if (!mapped) return nullptr;
  const int refusal = MemoryRegion::check({reinterpret_cast<std::uintptr_t>(mapped.get()), length},
                                          access, chassis_.options().max_mr_size);
  return addRegion(handle, refusal, {iova, length}, access, std::move(mapped));
}

ibv_mr* Host::addRegion(ibv_pd* handle, int refusal, Range range, int access,
                        std::shared_ptr<std::byte> mapped) {
  const Chassis::Guard guard(chassis_);
  ProtectionDomain* pd = find(pds_, handle, "regMr");
  if (const int error = usable(pd)) return failWith(error);
  if (refusal != 0) return failWith(refusal);
  if (pd->context().nic().regions().size() == kMaxMrs) return failWith(ENOMEM);
  return mrs_.add(*pd, range, access, std::move(mapped));
}

int Host::deregMr(ibv_mr* handle) {
  const Chassis::Guard guard(chassis_);
  const MemoryRegion* region = find(mrs_, handle, "deregMr");
  if (region == nullptr) return EINVAL;
  Nic& nic = region->pd().context().nic();
  const auto has_its_key = [&](const ibv_sge& sge) { return sge.lkey == region->lkey(); };
  nic.qps().forEach([&](const QueuePair& qp) {
    if (!qp.hasWork(has_its_key)) return;
    chassis_.misuse(fmt::format("{}: deregMr of lkey {:#x} under unfinished work of QP {}",
                                nic.name(), region->lkey(), qp.number()));
  });
  mrs_.remove(handle);
  return 0;
}

ibv_cq* Host::createCq(ibv_context* handle, int entries) {
  const Chassis::Guard guard(chassis_);
  Context* context = find(contexts_, handle, "createCq");
  if (const int error = usable(context)) return failWith(error);
  if (entries < 1 || entries > chassis_.options().max_cqe) return failWith(EINVAL);
  return cqs_.add(*context, entries);
}

int Host::destroyCq(ibv_cq* handle) {
  const Chassis::Guard guard(chassis_);
  CompletionQueue* cq = find(cqs_, handle, "destroyCq");
  if (cq == nullptr) return EINVAL;
  if (inUse(*cq, cq->context().nic(), "destroyCq")) return EBUSY;
  expectUnwatched(cq->waker(), cq->context().nic(), "destroyCq");
  cqs_.remove(handle);
  return 0;
}

int Host::pollCq(ibv_cq* handle, int max_entries, ibv_wc* completions) {
  const Chassis::Guard guard(chassis_);
  CompletionQueue* cq = find(cqs_, handle, "pollCq");
  if (cq == nullptr || max_entries < 0) return -EINVAL;
  return cq->poll({completions, static_cast<std::size_t>(max_entries)});
}

int Host::reqNotifyCq(ibv_cq* handle) {
  const Chassis::Guard guard(chassis_);
  CompletionQueue* cq = find(cqs_, handle, "reqNotifyCq");
  if (cq == nullptr) return EINVAL;
  cq->requestNotification();
  return 0;
}

ibv_qp* Host::createQp(ibv_pd* handle, ibv_qp_init_attr* attr) {
  const Chassis::Guard guard(chassis_);
  ProtectionDomain* pd = find(pds_, handle, "createQp");
  if (const int error = usable(pd)) return failWith(error);
  CompletionQueue* send_cq = find(cqs_, attr->send_cq, "createQp");
  CompletionQueue* recv_cq = find(cqs_, attr->recv_cq, "createQp");
  for (const CompletionQueue* cq : {send_cq, recv_cq}) {
    if (cq == nullptr || cq->broken() || &cq->context() != &pd->context()) return failWith(EINVAL);
  }
  SharedQueue* shared = attr->srq == nullptr ? nullptr : find(srqs_, attr->srq, "createQp");
  if (attr->srq != nullptr && (shared == nullptr || &shared->context() != &pd->context())) {
    return failWith(EINVAL);
  }
  if (shared != nullptr) attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
  if (const int error = checkCreation(*attr)) return failWith(error);
  if (pd->context().nic().qps().size() == kMaxQps) return failWith(ENOMEM);
  return qps_.add(*pd, *send_cq, *recv_cq, shared, *attr);
}

int Host::modifyQp(ibv_qp* handle, ibv_qp_attr* attr, int mask) {
  const Chassis::Guard guard(chassis_);
  QueuePair* qp = find(qps_, handle, "modifyQp");
  if (const int error = usable(qp)) return error;
  const int error = qp->modify(*attr, mask);
  qp->nic().settle();
  return error;
}

int Host::queryQp(ibv_qp* handle, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init_attr) {
  const Chassis::Guard guard(chassis_);
  QueuePair* qp = find(qps_, handle, "queryQp");
  if (const int error = usable(qp)) return error;
  qp->query(*attr, *init_attr);
  return 0;
}

int Host::destroyQp(ibv_qp* handle) {
  const Chassis::Guard guard(chassis_);
  if (find(qps_, handle, "destroyQp") == nullptr) return EINVAL;
  qps_.remove(handle);
  return 0;
}

template <typename Work>
int Host::post(ibv_qp* handle, Work* work, Work** refused, int (QueuePair::*post_one)(const Work&),
               std::string_view call) {
  const Chassis::Guard guard(chassis_);
  QueuePair* qp = find(qps_, handle, call);
  int error = usable(qp);
  if (error == 0) {
    for (; work != nullptr; work = work->next) {
      error = (qp->*post_one)(*work);
      if (error != 0) break;
    }
    qp->nic().scheduler().update(*qp);
    qp->nic().settle();
  }
  if (error != 0) *refused = work;
  return error;
}

int Host::postSend(ibv_qp* handle, ibv_send_wr* work, ibv_send_wr** refused) {
  return post(handle, work, refused, &QueuePair::postSend, "postSend");
}

int Host::postRecv(ibv_qp* handle, ibv_recv_wr* work, ibv_recv_wr** refused) {
  return post(handle, work, refused, &QueuePair::postRecv, "postRecv");
}

ibv_srq* Host::createSrq(ibv_pd* handle, ibv_srq_init_attr* init) {
  const Chassis::Guard guard(chassis_);
  ProtectionDomain* pd = find(pds_, handle, "createSrq");
  if (const int error = usable(pd)) return failWith(error);
  const ibv_srq_attr& attr = init->attr;
  if (attr.max_wr < 1 || attr.max_wr > kMaxQueueDepth || attr.max_sge > kMaxSges) {
    return failWith(EINVAL);
  }
  return srqs_.add(*pd, *init);
}

int Host::destroySrq(ibv_srq* handle) {
  const Chassis::Guard guard(chassis_);
  const SharedQueue* shared = find(srqs_, handle, "destroySrq");
  if (shared == nullptr) return EINVAL;
  if (inUse(*shared, shared->context().nic(), "destroySrq")) return EBUSY;
  srqs_.remove(handle);
  return 0;
}

int Host::postSrqRecv(ibv_srq* handle, ibv_recv_wr* work, ibv_recv_wr** refused) {
  const Chassis::Guard guard(chassis_);
  SharedQueue* shared = find(srqs_, handle, "postSrqRecv");
  int error = usable(shared);
  while (error == 0 && work != nullptr) {
    error = shared->post(*work);
    if (error == 0) work = work->next;
  }
  if (error != 0) *refused = work;
  return error;
}

int Host::getAsyncEvent(ibv_context* handle, ibv_async_event* event) {
  const Chassis::Guard guard(chassis_);
  Context* context = find(contexts_, handle, "getAsyncEvent");
  if (context == nullptr) return EINVAL;
  return context->takeEvent(*event) ? 0 : EAGAIN;
}

std::unique_ptr<Watch> Host::watchCq(ibv_cq* handle, Executor& executor, Closure handler) {
  const Chassis::Guard guard(chassis_);
  CompletionQueue* cq = find(cqs_, handle, "watchCq");
  if (cq == nullptr) return failWith(EINVAL);
  expectUnwatched(cq->waker(), cq->context().nic(), "watchCq");
  return cq->waker().watch(executor, std::move(handler));
}

std::unique_ptr<Watch> Host::watchDevice(ibv_context* handle, Executor& executor, Closure handler) {
  const Chassis::Guard guard(chassis_);
  Context* context = find(contexts_, handle, "watchDevice");
  if (context == nullptr) return failWith(EINVAL);
  expectUnwatched(context->waker(), context->nic(), "watchDevice");
  return context->waker().watch(executor, std::move(handler));
}

}  // namespace moonquake::soft
