#include <fmt/core.h>

#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

std::string_view nameOf(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_UC:
      return "unreliable-connection (UC)";
    case IBV_QPT_UD:
      return "datagram (UD)";
    case IBV_QPT_RAW_PACKET:
      return "raw packet";
    case IBV_QPT_XRC_SEND:
    case IBV_QPT_XRC_RECV:
      return "XRC";
    default:
      return "vendors' own";
  }
}

/// Says why, if the device refused the work for what it is.
void explainRefusal(Library& library, ibv_wr_opcode opcode) {
  if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    library.lacks("atomic operations");
  } else if (opcode > IBV_WR_RDMA_READ) {
    library.lacks(fmt::format("work requests of opcode {}", static_cast<int>(opcode)));
  }
}

int postSends(ibv_qp* handle, ibv_send_wr* work, ibv_send_wr** refused) {
  Qp& qp = *ours(handle);
  ibv_send_wr* first_refused = work;
  int error = qp.check("ibv_post_send");
  if (error == 0) error = qp.verbs().postSend(qp.inner, work, &first_refused);
  if (error == 0) return 0;
  if (first_refused != nullptr) explainRefusal(qp.library(), first_refused->opcode);
  if (refused != nullptr) *refused = first_refused;
  return errorNumber(error);
}

int postReceives(ibv_qp* handle, ibv_recv_wr* work, ibv_recv_wr** refused) {
  Qp& qp = *ours(handle);
  ibv_recv_wr* first_refused = work;
  int error = qp.check("ibv_post_recv");
  if (error == 0) error = qp.verbs().postRecv(qp.inner, work, &first_refused);
  if (error != 0 && refused != nullptr) *refused = first_refused;
  return errorNumber(error);
}

Qp* makeQp(Pd& pd, ibv_qp_init_attr& init) {
  if (const int error = pd.check("ibv_create_qp")) return nullWith(error);
  if (init.qp_type != IBV_QPT_RC) {
    return nullWith(lacking(pd, fmt::format("{} QPs", nameOf(init.qp_type))));
  }
  ibv_qp_init_attr inner_init = init;
  for (ibv_cq** handle : {&inner_init.send_cq, &inner_init.recv_cq}) {
    const Cq* cq = *handle == nullptr ? nullptr : ours(*handle);
    if (cq == nullptr || cq->check("ibv_create_qp") != 0) return nullWith(EINVAL);
    *handle = cq->inner;
  }
  if (init.srq != nullptr) {
    const Srq* srq = ours(init.srq);
    if (srq == nullptr || srq->check("ibv_create_qp") != 0) return nullWith(EINVAL);
    inner_init.srq = srq->inner;
  }
  ibv_qp* inner = pd.verbs().createQp(pd.inner, &inner_init);
  if (inner == nullptr) return nullptr;
  init.cap = inner_init.cap;
  return pd.owner.adopt(std::make_unique<Qp>(pd, *inner, init), inner);
}

ibv_qp* createQpEx(ibv_context* handle, ibv_qp_init_attr_ex* attr) {
  Context& context = *ours(handle);
  const auto has = [attr](std::uint32_t field) { return (attr->comp_mask & field) != 0; };
  constexpr std::uint32_t kKnown =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (has(~kKnown) || (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags != 0)) {
    return nullWith(lacking(context, "QPs with creation flags, XRC, TSO or RSS"));
  }
  const bool builds = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
  if (builds && (attr->send_ops_flags & ~WorkBuilder::kOperations) != 0) {
    return nullWith(lacking(context, "extended posting of other than sends, writes and reads"));
  }
  Pd* pd = has(IBV_QP_INIT_ATTR_PD) && attr->pd != nullptr ? ours(attr->pd) : nullptr;
  if (pd == nullptr) return nullWith(EINVAL);

  ibv_qp_init_attr init{attr->qp_context, attr->send_cq, attr->recv_cq,   attr->srq,
                        attr->cap,        attr->qp_type, attr->sq_sig_all};
  Qp* qp = makeQp(*pd, init);
  if (qp == nullptr) return nullptr;
  attr->cap = init.cap;
  if (builds) qp->builder = std::make_unique<WorkBuilder>(*qp, init.cap);
  return &qp->qp_base;
}

}  // namespace

void offerQueuePairs(verbs_context& calls) {
  calls.context.ops.post_send = postSends;
  calls.context.ops.post_recv = postReceives;
  calls.create_qp_ex = createQpEx;
}

Qp::Qp(Pd& its_pd, ibv_qp& its_inner, const ibv_qp_init_attr& init)
    : Object(its_pd.owner, VerbsObject::kQp), ibv_qp_ex{}, inner(&its_inner) {
  qp_base = {.context = &owner.context,
             .qp_context = init.qp_context,
             .pd = &its_pd,
             .send_cq = init.send_cq,
             .recv_cq = init.recv_cq,
             .srq = init.srq,
             .handle = inner->handle,
             .qp_num = inner->qp_num,
             .state = IBV_QPS_RESET,
             .qp_type = init.qp_type};
  for (ibv_cq* cq : {init.send_cq, init.recv_cq}) ++ours(cq)->qps;
}

int Qp::release() {
  if (const int error = verbs().destroyQp(inner)) return error;
  owner.silence(*this, inner);
  for (ibv_cq* cq : {qp_base.send_cq, qp_base.recv_cq}) --ours(cq)->qps;
  return 0;
}

extern "C" ibv_qp* ibv_create_qp(ibv_pd* handle, ibv_qp_init_attr* init) {
  Pd* pd = ours(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_create_qp)(handle, init);
  Qp* qp = makeQp(*pd, *init);
  return qp == nullptr ? nullptr : &qp->qp_base;
}

extern "C" ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* handle) {
  Qp* qp = ours(handle);
  if (qp == nullptr) return MOONQUAKE_REAL(ibv_qp_to_qp_ex)(handle);
  return qp->builder ? qp : nullptr;
}

extern "C" int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* attr, int mask) {
  Qp* qp = ours(handle);
  if (qp == nullptr) return MOONQUAKE_REAL(ibv_modify_qp)(handle, attr, mask);
  if (const int error = qp->check(__func__)) return errorNumber(error);
  const bool moves = (mask & IBV_QP_STATE) != 0;
  const int error = qp->verbs().modifyQp(qp->inner, attr, mask);
  if (error == 0 && moves) handle->state = attr->qp_state;
  if (error != 0 && moves && attr->qp_state == IBV_QPS_SQD) qp->library().lacks("the SQD state");
  if (error != 0 && (mask & IBV_QP_ALT_PATH) != 0) qp->library().lacks("alternate paths");
  return errorNumber(error);
}

extern "C" int ibv_query_qp(ibv_qp* handle, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
  Qp* qp = ours(handle);
  if (qp == nullptr) return MOONQUAKE_REAL(ibv_query_qp)(handle, attr, mask, init);
  if (const int error = qp->check(__func__)) return errorNumber(error);
  if (const int error = qp->verbs().queryQp(qp->inner, attr, mask, init)) return errorNumber(error);
  if ((mask & IBV_QP_STATE) != 0) handle->state = attr->qp_state;
  init->qp_context = handle->qp_context;
  init->send_cq = handle->send_cq;
  init->recv_cq = handle->recv_cq;
  init->srq = handle->srq;
  return 0;
}

extern "C" int ibv_query_qp_data_in_order(ibv_qp* handle, ibv_wr_opcode opcode,
                                          std::uint32_t flags) {
  if (ours(handle) != nullptr) return 0;
  return MOONQUAKE_REAL(ibv_query_qp_data_in_order)(handle, opcode, flags);
}

extern "C" int ibv_destroy_qp(ibv_qp* handle) {
  Qp* qp = ours(handle);
  return qp == nullptr ? MOONQUAKE_REAL(ibv_destroy_qp)(handle) : qp->destroy(__func__);
}

}  // namespace moonquake::standin
