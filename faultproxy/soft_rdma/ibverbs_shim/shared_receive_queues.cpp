// Shared receive queues, where the StandIn was given them.
#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

int postSharedReceives(ibv_srq* handle, ibv_recv_wr* work, ibv_recv_wr** refused) {
  Srq& srq = *ours(handle);
  ibv_recv_wr* first_refused = work;
  int error = srq.check("ibv_post_srq_recv");
  if (error == 0)
    error = srq.library().sharedReceives()->postSrqRecv(srq.inner, work, &first_refused);
  if (error != 0 && refused != nullptr) *refused = first_refused;
  return errorNumber(error);
}

}  // namespace

void offerSharedQueues(verbs_context& calls) {
  calls.context.ops.post_srq_recv = postSharedReceives;
}

Srq::Srq(Pd& its_pd, ibv_srq& its_inner, const ibv_srq_init_attr& init)
    : Object(its_pd.owner, VerbsObject::kSrq),
      ibv_srq{.context = &its_pd.owner.context, .srq_context = init.srq_context, .pd = &its_pd},
      inner(&its_inner),
      limits{init.attr.max_wr, init.attr.max_sge} {}

int Srq::release() {
  if (const int error = library().sharedReceives()->destroySrq(inner)) return error;
  owner.silence(*this, inner);
  return 0;
}

extern "C" ibv_srq* ibv_create_srq(ibv_pd* handle, ibv_srq_init_attr* init) {
  Pd* pd = ours(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_create_srq)(handle, init);
  if (const int error = pd->check(__func__)) return nullWith(error);
  SharedReceives* shared = pd->library().sharedReceives();
  if (shared == nullptr) return nullWith(lacking(*pd, __func__));
  ibv_srq* inner = shared->createSrq(pd->inner, init);
  return inner == nullptr ? nullptr
                          : pd->owner.adopt(std::make_unique<Srq>(*pd, *inner, *init), inner);
}

extern "C" int ibv_query_srq(ibv_srq* handle, ibv_srq_attr* attr) {
  Srq* srq = ours(handle);
  if (srq == nullptr) return MOONQUAKE_REAL(ibv_query_srq)(handle, attr);
  *attr = srq->limits;
  return errorNumber(srq->check(__func__));
}

extern "C" int ibv_destroy_srq(ibv_srq* handle) {
  Srq* srq = ours(handle);
  return srq == nullptr ? MOONQUAKE_REAL(ibv_destroy_srq)(handle) : srq->destroy(__func__);
}

}  // namespace moonquake::standin
