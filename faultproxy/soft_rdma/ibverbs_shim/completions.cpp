// Completion queues, plain and extended, and their channels.
#include <sched.h>

#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

std::atomic_ref<int> usersOf(ibv_comp_channel& channel) { return std::atomic_ref(channel.refcnt); }

int requestNotification(ibv_cq* handle, int solicited_only) {
  Cq& cq = *ours(handle);
  if (const int error = cq.check("ibv_req_notify_cq")) return errorNumber(error);
  if (solicited_only != 0) cq.library().lacks("solicited-only events; every completion gives one");
  return errorNumber(cq.verbs().reqNotifyCq(cq.inner));
}

int nextPoll(ibv_cq_ex* handle) {
  Cq& cq = static_cast<Cq&>(*handle);
  const int count = pollCompletions(cq.plain(), 1, &cq.current);
  if (count <= 0) return count == 0 ? ENOENT : -count;
  cq.wr_id = cq.current.wr_id;
  cq.status = cq.current.status;
  return 0;
}

void endPoll(ibv_cq_ex* handle) { static_cast<Cq*>(handle)->reading.unlock(); }

int startPoll(ibv_cq_ex* handle, ibv_poll_cq_attr* attr) {
  if (attr->comp_mask != 0) return EINVAL;
  static_cast<Cq*>(handle)->reading.lock();
  const int error = nextPoll(handle);
  if (error != 0) endPoll(handle);
  return error;
}

template <auto Field, typename Result>
void offerField(Result (*&read)(ibv_cq_ex*)) {
  read = [](ibv_cq_ex* handle) -> Result { return static_cast<Cq*>(handle)->current.*Field; };
}

Cq* makeCq(Context& context, int entries, void* cq_context, ibv_comp_channel* channel_handle,
           std::int64_t vector) {
  if (const int error = context.check("ibv_create_cq")) return nullWith(error);
  Channel* channel = channel_handle == nullptr ? nullptr : ours(channel_handle);
  if (channel_handle != nullptr && (channel == nullptr || channel->check("ibv_create_cq") != 0)) {
    return nullWith(EINVAL);
  }
  if (vector < 0 || vector >= context.context.num_comp_vectors) return nullWith(EINVAL);
  ibv_cq* inner = context.verbs().createCq(context.inner, entries);
  if (inner == nullptr) return nullptr;

  Cq* cq = context.adopt(std::make_unique<Cq>(context, *inner), inner);
  cq->cq_context = cq_context;
  cq->channel = channel_handle;
  if (channel == nullptr) return cq;
  ++usersOf(*channel);
  context.library().runOnExecutor([&] {
    cq->watch = context.verbs().watchCq(inner, context.library().executor(),
                                        [cq, channel] { channel->events.push({cq}); });
  });
  return cq;
}

ibv_cq_ex* createCqEx(ibv_context* handle, ibv_cq_init_attr_ex* attr) {
  Context& context = *ours(handle);
  if ((attr->wc_flags & ~std::uint64_t{IBV_WC_STANDARD_FLAGS}) != 0) {
    return nullWith(lacking(context, "timestamps, tags and VLANs in completions"));
  }
  const bool has_flags = (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0;
  if ((attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (has_flags && (attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)) {
    return nullWith(lacking(context, "a CQ that ignores overruns or has a parent domain"));
  }
  return makeCq(context, static_cast<int>(attr->cqe), attr->cq_context, attr->channel,
                attr->comp_vector);
}

}  // namespace

int pollCompletions(ibv_cq* handle, int most, ibv_wc* completions) {
  Cq& cq = *ours(handle);
  if (const int error = cq.check("ibv_poll_cq")) return -error;
  const int count = cq.verbs().pollCq(cq.inner, most, completions);
  // A program that polls takes a core for itself, and a software device needs one too.
  if (count == 0) sched_yield();
  return count;
}

void offerCompletions(verbs_context& calls) {
  calls.context.ops.poll_cq = pollCompletions;
  calls.context.ops.req_notify_cq = requestNotification;
  calls.create_cq_ex = createCqEx;
}

Channel::Channel(Context& its_owner)
    : Object(its_owner, VerbsObject::kChannel), ibv_comp_channel{.context = &its_owner.context} {}

int Channel::release() {
  if (usersOf(*this) > 0) {
    library().misuse("ibv_destroy_comp_channel of a channel that a CQ still uses");
    return EBUSY;
  }
  events.close();
  return 0;
}

Cq::Cq(Context& its_owner, ibv_cq& its_inner)
    : Object(its_owner, VerbsObject::kCq), ibv_cq_ex{}, inner(&its_inner) {
  context = &owner.context;
  handle = inner->handle;
  cqe = inner->cqe;
  start_poll = startPoll;
  next_poll = nextPoll;
  end_poll = endPoll;
  offerField<&ibv_wc::opcode>(read_opcode);
  offerField<&ibv_wc::vendor_err>(read_vendor_err);
  offerField<&ibv_wc::byte_len>(read_byte_len);
  offerField<&ibv_wc::imm_data>(read_imm_data);
  offerField<&ibv_wc::qp_num>(read_qp_num);
  offerField<&ibv_wc::src_qp>(read_src_qp);
  offerField<&ibv_wc::wc_flags>(read_wc_flags);
  offerField<&ibv_wc::slid>(read_slid);
  offerField<&ibv_wc::sl>(read_sl);
  offerField<&ibv_wc::dlid_path_bits>(read_dlid_path_bits);
}

int Cq::release() {
  // The Verbs would refuse too, but by then the watch would be gone.
  if (qps > 0) {
    library().misuse("ibv_destroy_cq of a CQ that a QP still uses");
    return EBUSY;
  }
  if (channel != nullptr) library().runOnExecutor([this] { watch.reset(); });
  if (const int error = verbs().destroyCq(inner)) return error;
  owner.silence(*this, inner);
  if (channel == nullptr) return 0;
  ours(channel)->events.forget(*this);
  --usersOf(*channel);
  return 0;
}

extern "C" ibv_comp_channel* ibv_create_comp_channel(ibv_context* handle) {
  Context* context = ours(handle);
  if (context == nullptr) return MOONQUAKE_REAL(ibv_create_comp_channel)(handle);
  if (const int error = context->check(__func__)) return nullWith(error);
  auto channel = std::make_unique<Channel>(*context);
  if (!channel->events.open()) return nullptr;
  channel->fd = channel->events.fd();
  return context->adopt(std::move(channel));
}

extern "C" int ibv_destroy_comp_channel(ibv_comp_channel* handle) {
  Channel* channel = ours(handle);
  if (channel == nullptr) return MOONQUAKE_REAL(ibv_destroy_comp_channel)(handle);
  return channel->destroy(__func__);
}

extern "C" ibv_cq* ibv_create_cq(ibv_context* handle, int entries, void* cq_context,
                                 ibv_comp_channel* channel, int vector) {
  Context* context = ours(handle);
  if (context == nullptr) {
    return MOONQUAKE_REAL(ibv_create_cq)(handle, entries, cq_context, channel, vector);
  }
  Cq* cq = makeCq(*context, entries, cq_context, channel, vector);
  return cq == nullptr ? nullptr : cq->plain();
}

extern "C" int ibv_destroy_cq(ibv_cq* handle) {
  Cq* cq = ours(handle);
  return cq == nullptr ? MOONQUAKE_REAL(ibv_destroy_cq)(handle) : cq->destroy(__func__);
}

extern "C" int ibv_get_cq_event(ibv_comp_channel* handle, ibv_cq** source, void** cq_context) {
  Channel* channel = ours(handle);
  if (channel == nullptr) return MOONQUAKE_REAL(ibv_get_cq_event)(handle, source, cq_context);
  if (const int error = channel->check(__func__)) return minusOneIf(error);
  EventQueue::Entry entry;
  if (const int error = channel->events.take(entry)) return minusOneIf(error);
  Cq& cq = static_cast<Cq&>(*entry.about);
  *source = cq.plain();
  *cq_context = cq.cq_context;
  return 0;
}

extern "C" void ibv_ack_cq_events(ibv_cq* handle, unsigned count) {
  Cq* cq = ours(handle);
  if (cq == nullptr) return MOONQUAKE_REAL(ibv_ack_cq_events)(handle, count);
  if (cq->channel == nullptr || cq->check(__func__) != 0) return;
  ours(cq->channel)->events.acknowledge(*cq, count);
}

}  // namespace moonquake::standin
