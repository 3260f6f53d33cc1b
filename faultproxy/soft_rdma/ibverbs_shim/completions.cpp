// The shim's completion queues, plain and extended, and its completion channels.
#include "faultproxy/soft_rdma/ibverbs_shim/completions.h"

#include <sched.h>

#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::shim {
namespace {

// A program that busy-polls occupies a core, and the software device needs CPU time too. But on a
// loaded machine a yield is slow, and one pass over several CQs must not pay for many.
constinit unsigned empty_polls_per_yield = 64;

std::atomic_ref<int> refCountOf(ibv_comp_channel& channel) {
  return std::atomic_ref(channel.refcnt);
}

int requestNotification(ibv_cq* handle, int solicited_only) {
  ShimCq& cq = *asShim(handle);
  if (const int error = cq.checkUsable("ibv_req_notify_cq")) return withErrno(error);
  if (solicited_only != 0) return withErrno(cq.verbs().reqNotifySolicited(cq.inner));
  return withErrno(cq.verbs().reqNotifyCq(cq.inner));
}

int nextPoll(ibv_cq_ex* handle) {
  ShimCq& cq = static_cast<ShimCq&>(*handle);
  const int count = pollCompletions(cq.asIbvCq(), 1, &cq.current);
  if (count <= 0) return count == 0 ? ENOENT : -count;
  cq.wr_id = cq.current.wr_id;
  cq.status = cq.current.status;
  return 0;
}

void endPoll(ibv_cq_ex* handle) { static_cast<ShimCq*>(handle)->poll_mutex.unlock(); }

int startPoll(ibv_cq_ex* handle, ibv_poll_cq_attr* attr) {
  if (attr->comp_mask != 0) return EINVAL;
  static_cast<ShimCq*>(handle)->poll_mutex.lock();
  const int error = nextPoll(handle);
  if (error != 0) endPoll(handle);
  return error;
}

template <auto Field, typename Result>
void installFieldReader(Result (*&read)(ibv_cq_ex*)) {
  read = [](ibv_cq_ex* handle) -> Result { return static_cast<ShimCq*>(handle)->current.*Field; };
}

ShimCq* makeCq(ShimContext& context, int entries, void* cq_context,
               ibv_comp_channel* channel_handle, std::int64_t vector) {
  if (const int error = context.checkUsable("ibv_create_cq")) return nullWithErrno(error);
  ShimCompChannel* channel = channel_handle == nullptr ? nullptr : asShim(channel_handle);
  if (channel_handle != nullptr &&
      (channel == nullptr || channel->checkUsable("ibv_create_cq") != 0)) {
    return nullWithErrno(EINVAL);
  }
  if (vector < 0 || vector >= context.context.num_comp_vectors) return nullWithErrno(EINVAL);
  ibv_cq* inner = context.verbs().createCq(context.inner, entries);
  if (inner == nullptr) return nullptr;

  ShimCq* cq = context.adopt(std::make_unique<ShimCq>(context, *inner), inner);
  cq->cq_context = cq_context;
  cq->channel = channel_handle;
  if (channel == nullptr) return cq;
  ++refCountOf(*channel);
  cq->startWatch();
  return cq;
}

ibv_cq_ex* createCqEx(ibv_context* handle, ibv_cq_init_attr_ex* attr) {
  ShimContext& context = *asShim(handle);
  if ((attr->wc_flags & ~std::uint64_t{IBV_WC_STANDARD_FLAGS}) != 0) {
    return nullWithErrno(unsupported(context, "timestamps, tags and VLANs in completions"));
  }
  const bool has_flags = (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0;
  if ((attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (has_flags && (attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)) {
    return nullWithErrno(unsupported(context, "a CQ that ignores overruns or has a parent domain"));
  }
  return makeCq(context, static_cast<int>(attr->cqe), attr->cq_context, attr->channel,
                attr->comp_vector);
}

}  // namespace

void yieldOftenWhilePolling() { empty_polls_per_yield = 4; }

int pollCompletions(ibv_cq* handle, int max_entries, ibv_wc* completions) {
  ShimCq& cq = *asShim(handle);
  if (const int error = cq.checkUsable("ibv_poll_cq")) return -error;
  const int count = cq.verbs().pollCq(cq.inner, max_entries, completions);
  thread_local unsigned empty_polls = 0;
  empty_polls = count == 0 ? empty_polls + 1 : 0;
  if (count == 0 && empty_polls % empty_polls_per_yield == 0) sched_yield();
  return count;
}

void installCqOps(verbs_context& vctx) {
  vctx.context.ops.poll_cq = pollCompletions;
  vctx.context.ops.req_notify_cq = requestNotification;
  vctx.create_cq_ex = createCqEx;
}

ShimCompChannel::ShimCompChannel(ShimContext& parent_context)
    : ShimObject(parent_context, VerbsObjectKind::kCompChannel),
      ibv_comp_channel{.context = &parent_context.context} {}

int ShimCompChannel::destroyInner() {
  if (refCountOf(*this) > 0) {
    runtime().reportMisuse("ibv_destroy_comp_channel of a channel that a CQ still uses");
    return EBUSY;
  }
  events.close();
  return 0;
}

ShimCq::ShimCq(ShimContext& parent_context, ibv_cq& inner_handle)
    : ShimObject(parent_context, VerbsObjectKind::kCq), ibv_cq_ex{}, inner(&inner_handle) {
  context = &owner.context;
  handle = inner->handle;
  cqe = inner->cqe;
  start_poll = startPoll;
  next_poll = nextPoll;
  end_poll = endPoll;
  installFieldReader<&ibv_wc::opcode>(read_opcode);
  installFieldReader<&ibv_wc::vendor_err>(read_vendor_err);
  installFieldReader<&ibv_wc::byte_len>(read_byte_len);
  installFieldReader<&ibv_wc::imm_data>(read_imm_data);
  installFieldReader<&ibv_wc::qp_num>(read_qp_num);
  installFieldReader<&ibv_wc::src_qp>(read_src_qp);
  installFieldReader<&ibv_wc::wc_flags>(read_wc_flags);
  installFieldReader<&ibv_wc::slid>(read_slid);
  installFieldReader<&ibv_wc::sl>(read_sl);
  installFieldReader<&ibv_wc::dlid_path_bits>(read_dlid_path_bits);
}

void ShimCq::startWatch() {
  runtime().runOnExecutor([this] {
    watch = verbs().watchCq(inner, runtime().executor(),
                            [this, &events = asShim(channel)->events] { events.push({this}); });
  });
}

int ShimCq::destroyInner() {
  // The Verbs would also return EBUSY, but a wake-up could be lost while the CQ has no watch.
  if (qp_count > 0) {
    runtime().reportMisuse("ibv_destroy_cq of a CQ that a QP still uses");
    return EBUSY;
  }
  if (channel != nullptr) runtime().runOnExecutor([this] { watch.reset(); });
  if (const int error = verbs().destroyCq(inner)) {
    if (channel != nullptr) startWatch();
    return error;
  }
  owner.stopEventsFor(*this, inner);
  if (channel == nullptr) return 0;
  asShim(channel)->events.dropEventsFor(*this);
  --refCountOf(*channel);
  return 0;
}

extern "C" ibv_comp_channel* ibv_create_comp_channel(ibv_context* handle) {
  ShimContext* context = asShim(handle);
  if (context == nullptr) return MOONQUAKE_REAL(ibv_create_comp_channel)(handle);
  if (const int error = context->checkUsable(__func__)) return nullWithErrno(error);
  auto channel = std::make_unique<ShimCompChannel>(*context);
  if (!channel->events.open()) return nullptr;
  channel->fd = channel->events.fd();
  return context->adopt(std::move(channel));
}

extern "C" int ibv_destroy_comp_channel(ibv_comp_channel* handle) {
  ShimCompChannel* channel = asShim(handle);
  if (channel == nullptr) return MOONQUAKE_REAL(ibv_destroy_comp_channel)(handle);
  return channel->destroy(__func__);
}

extern "C" ibv_cq* ibv_create_cq(ibv_context* handle, int entries, void* cq_context,
                                 ibv_comp_channel* channel, int vector) {
  ShimContext* context = asShim(handle);
  if (context == nullptr) {
    return MOONQUAKE_REAL(ibv_create_cq)(handle, entries, cq_context, channel, vector);
  }
  ShimCq* cq = makeCq(*context, entries, cq_context, channel, vector);
  return cq == nullptr ? nullptr : cq->asIbvCq();
}

extern "C" int ibv_resize_cq(ibv_cq* handle, int entries) {
  ShimCq* cq = asShim(handle);
  if (cq == nullptr) return MOONQUAKE_REAL(ibv_resize_cq)(handle, entries);
  if (const int error = cq->checkUsable(__func__)) return withErrno(error);
  const int error = cq->extraVerbs().resizeCq(cq->inner, entries);
  if (error == 0) cq->cqe = cq->inner->cqe;
  return withErrno(error);
}

extern "C" int ibv_destroy_cq(ibv_cq* handle) {
  ShimCq* cq = asShim(handle);
  return cq == nullptr ? MOONQUAKE_REAL(ibv_destroy_cq)(handle) : cq->destroy(__func__);
}

extern "C" int ibv_get_cq_event(ibv_comp_channel* handle, ibv_cq** source, void** cq_context) {
  ShimCompChannel* channel = asShim(handle);
  if (channel == nullptr) return MOONQUAKE_REAL(ibv_get_cq_event)(handle, source, cq_context);
  if (const int error = channel->checkUsable(__func__)) return minusOneOnError(error);
  PollableEventQueue::QueuedEvent queued;
  if (const int error = channel->events.take(queued)) return minusOneOnError(error);
  ShimCq& cq = static_cast<ShimCq&>(*queued.object);
  *source = cq.asIbvCq();
  *cq_context = cq.cq_context;
  return 0;
}

extern "C" void ibv_ack_cq_events(ibv_cq* handle, unsigned count) {
  ShimCq* cq = asShim(handle);
  if (cq == nullptr) return MOONQUAKE_REAL(ibv_ack_cq_events)(handle, count);
  if (cq->channel == nullptr || cq->checkUsable(__func__) != 0) return;
  asShim(cq->channel)->events.acknowledge(*cq, count);
}

}  // namespace moonquake::shim
