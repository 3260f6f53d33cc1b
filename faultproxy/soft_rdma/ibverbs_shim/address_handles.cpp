// Only datagram QPs send through an address handle. But programs create one to test whether a GID
// works, and skip the device if that fails.
#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::shim {

extern "C" ibv_ah* ibv_create_ah(ibv_pd* handle, ibv_ah_attr* attr) {
  ShimPd* pd = asShim(handle);
  if (pd == nullptr) return MOONQUAKE_REAL(ibv_create_ah)(handle, attr);
  if (const int error = pd->checkUsable(__func__)) return nullWithErrno(error);
  ibv_gid_entry source{};
  const int index = attr->is_global != 0 ? attr->grh.sgid_index : 0;
  const int error = pd->verbs().queryGid(pd->owner.inner, attr->port_num, index, &source);
  if (error != 0) return nullWithErrno(error);
  return pd->owner.adopt(std::make_unique<ShimAh>(*pd));
}

extern "C" int ibv_destroy_ah(ibv_ah* handle) {
  ShimAh* ah = asShim(handle);
  return ah == nullptr ? MOONQUAKE_REAL(ibv_destroy_ah)(handle) : ah->destroy(__func__);
}

}  // namespace moonquake::shim
