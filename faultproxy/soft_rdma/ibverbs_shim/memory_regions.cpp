// Protection domains and memory regions.
#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

ibv_mr* wrapRegion(Pd& pd, ibv_mr* inner) {
  return inner == nullptr ? nullptr : pd.owner.adopt(std::make_unique<Mr>(pd, *inner));
}

ibv_mr* registerMemory(Pd& pd, void* addr, std::size_t length, std::uint64_t iova,
                       unsigned access) {
  if (const int error = pd.check("ibv_reg_mr")) return nullWith(error);
  if (iova != reinterpret_cast<std::uintptr_t>(addr) || (access & IBV_ACCESS_ZERO_BASED) != 0) {
    return nullWith(lacking(pd, "a region whose iova is not its address"));
  }
  ibv_mr* inner = pd.verbs().regMr(pd.inner, addr, length, static_cast<int>(access));
  if (const int error = errno; inner == nullptr && (access & IBV_ACCESS_ON_DEMAND) != 0) {
    pd.library().lacks("on-demand paging");
    return nullWith(error);
  }
  return wrapRegion(pd, inner);
}

}  // namespace

Pd::Pd(Context& its_owner, ibv_pd& its_inner)
    : Object(its_owner, VerbsObject::kPd), ibv_pd(its_inner), inner(&its_inner) {
  context = &owner.context;
}

Mr::Mr(Pd& its_pd, ibv_mr& its_inner)
    : Object(its_pd.owner, VerbsObject::kMr), ibv_mr(its_inner), inner(&its_inner) {
  context = &owner.context;
  pd = &its_pd;
}

extern "C" ibv_pd* ibv_alloc_pd(ibv_context* handle) {
  Context* context = ours(handle);
  if (context == nullptr) return MOONQUAKE_REAL(ibv_alloc_pd)(handle);
  if (const int error = context->check(__func__)) return nullWith(error);
  ibv_pd* inner = context->verbs().allocPd(context->inner);
  return inner == nullptr ? nullptr : context->adopt(std::make_unique<Pd>(*context, *inner));
}

extern "C" int ibv_dealloc_pd(ibv_pd* handle) {
  Pd* pd = ours(handle);
  return pd == nullptr ? MOONQUAKE_REAL(ibv_dealloc_pd)(handle) : pd->destroy(__func__);
}

extern "C" ibv_mr* ibv_reg_mr(ibv_pd* handle, void* addr, std::size_t length, int access) {
  Pd* pd = ours(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_reg_mr)(handle, addr, length, access);
  return registerMemory(*pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

extern "C" ibv_mr* ibv_reg_mr_iova(ibv_pd* handle, void* addr, std::size_t length,
                                   std::uint64_t iova, int access) {
  Pd* pd = ours(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_reg_mr_iova)(handle, addr, length, iova, access);
  return registerMemory(*pd, addr, length, iova, access);
}

extern "C" ibv_mr* ibv_reg_mr_iova2(ibv_pd* handle, void* addr, std::size_t length,
                                    std::uint64_t iova, unsigned access) {
  Pd* pd = ours(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_reg_mr_iova2)(handle, addr, length, iova, access);
  return registerMemory(*pd, addr, length, iova, access);
}

extern "C" ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* handle, std::uint64_t offset, std::size_t length,
                                     std::uint64_t iova, int fd, int access) {
  Pd* pd = ours(handle);
  if (pd == nullptr) {
    return MOONQUAKE_REAL(ibv_reg_dmabuf_mr)(handle, offset, length, iova, fd, access);
  }
  if (const int error = pd->check(__func__)) return nullWith(error);
  return wrapRegion(*pd, pd->verbs().regDmabufMr(pd->inner, offset, length, iova, fd, access));
}

extern "C" int ibv_dereg_mr(ibv_mr* handle) {
  Mr* mr = ours(handle);
  return mr == nullptr ? MOONQUAKE_REAL(ibv_dereg_mr)(handle) : mr->destroy(__func__);
}

}  // namespace moonquake::standin
