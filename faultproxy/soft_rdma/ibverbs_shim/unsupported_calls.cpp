// The calls that a Verbs lacks. Each fails as on a device without it, and is named in the log.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"
#include "faultproxy/soft_rdma/ibverbs_shim/shim_objects.h"

namespace moonquake::standin {
namespace {

template <typename Result, typename Handle>
Result refuseCall(Handle* handle, const char* name) {
  const int error = lacking(*ours(handle), name);
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return error;
  }
}

/// `Name` is a function that gives the call's name, as a template can take no plain text.
template <typename Name, typename Result, typename Handle, typename... Rest>
void refuseWith(Name /*name*/, Result (*&call)(Handle*, Rest...)) {
  call = [](Handle* handle, Rest...) { return refuseCall<Result>(handle, Name()()); };
}

/// For an exported function, which the real library's objects pass through.
template <typename Result, typename Handle, typename... Rest>
Result refuseOurs(const char* name, Handle* handle, Rest... rest) {
  if (ours(handle) != nullptr) return refuseCall<Result>(handle, name);
  return reinterpret_cast<Result (*)(Handle*, Rest...)>(nextDefinition(name))(handle, rest...);
}

[[noreturn]] void unknownCall() {
  std::fputs("moonquake: not supported: a call of libibverbs that is newer than this moonquake\n",
             stderr);
  std::abort();
}

/// Where the real library looks for a provider's functions, if it is handed one of our contexts.
/// Nothing says what such a function should return.
verbs_ex_private* trapForUnknownCalls() {
  static auto table = [] {
    std::array<void (*)(), 256> all{};
    all.fill(unknownCall);
    return all;
  }();
  return reinterpret_cast<verbs_ex_private*>(table.data());
}

}  // namespace

// Those that take an object which only these could have made are never reached.
void offerRefusals(verbs_context& calls) {
  calls.priv = trapForUnknownCalls();
  refuseWith([] { return "ibv_alloc_mw"; }, calls.context.ops.alloc_mw);
  refuseWith([] { return "ibv_advise_mr"; }, calls.advise_mr);
  refuseWith([] { return "ibv_alloc_null_mr"; }, calls.alloc_null_mr);
  refuseWith([] { return "ibv_create_counters"; }, calls.create_counters);
  refuseWith([] { return "ibv_alloc_dm"; }, calls.alloc_dm);
  refuseWith([] { return "ibv_create_flow_action_esp"; }, calls.create_flow_action_esp);
  refuseWith([] { return "ibv_modify_qp_rate_limit"; }, calls.modify_qp_rate_limit);
  refuseWith([] { return "ibv_alloc_parent_domain"; }, calls.alloc_parent_domain);
  refuseWith([] { return "ibv_alloc_td"; }, calls.alloc_td);
  refuseWith([] { return "ibv_modify_cq"; }, calls.modify_cq);
  refuseWith([] { return "ibv_create_rwq_ind_table"; }, calls.create_rwq_ind_table);
  refuseWith([] { return "ibv_create_wq"; }, calls.create_wq);
  refuseWith([] { return "ibv_query_rt_values_ex"; }, calls.query_rt_values);
  refuseWith([] { return "ibv_create_flow"; }, calls.ibv_create_flow);
  refuseWith([] { return "ibv_open_qp"; }, calls.open_qp);
  refuseWith([] { return "ibv_create_srq_ex"; }, calls.create_srq_ex);
  refuseWith([] { return "ibv_get_srq_num"; }, calls.get_srq_num);
  refuseWith([] { return "ibv_post_srq_ops"; }, calls.post_srq_ops);
  refuseWith([] { return "ibv_open_xrcd"; }, calls.open_xrcd);
}

extern "C" int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return refuseOurs<int>(__func__, srq, attr, mask);
}

extern "C" ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, std::uint8_t port) {
  return refuseOurs<ibv_ah*>(__func__, pd, wc, grh, port);
}

extern "C" int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port, ibv_wc* wc,
                                   ibv_grh* grh, ibv_ah_attr* attr) {
  return refuseOurs<int>(__func__, context, port, wc, grh, attr) == 0 ? 0 : -1;
}

extern "C" int ibv_resolve_eth_l2_from_gid(ibv_context* context, ibv_ah_attr* attr,
                                           std::uint8_t mac[ETHERNET_LL_SIZE],
                                           std::uint16_t* vlan) {
  return refuseOurs<int>(__func__, context, attr, mac, vlan);
}

extern "C" int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return refuseOurs<int>(__func__, qp, gid, lid);
}

extern "C" int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return refuseOurs<int>(__func__, qp, gid, lid);
}

extern "C" int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
  return refuseOurs<int>(__func__, qp, ece);
}

extern "C" int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) { return refuseOurs<int>(__func__, qp, ece); }

extern "C" int ibv_resize_cq(ibv_cq* cq, int entries) {
  return refuseOurs<int>(__func__, cq, entries);
}

extern "C" int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, std::size_t length,
                            int access) {
  const int result = refuseOurs<int>(__func__, mr, flags, pd, addr, length, access);
  // Of its own codes, the one that leaves the region as it was.
  return result > 0 ? IBV_REREG_MR_ERR_INPUT : result;
}

extern "C" ibv_pd* ibv_import_pd(ibv_context* context, std::uint32_t number) {
  return refuseOurs<ibv_pd*>(__func__, context, number);
}

extern "C" ibv_mr* ibv_import_mr(ibv_pd* pd, std::uint32_t number) {
  return refuseOurs<ibv_mr*>(__func__, pd, number);
}

extern "C" ibv_dm* ibv_import_dm(ibv_context* context, std::uint32_t number) {
  return refuseOurs<ibv_dm*>(__func__, context, number);
}

// Those of later releases, up to rdma-core 65, which a program may bring with it. They are named by
// label, since our header may or may not declare them.

int queryPortSpeed(ibv_context* context, std::uint32_t port,
                   void* speed) __asm__("ibv_query_port_speed");
int queryPortSpeed(ibv_context* context, std::uint32_t port, void* speed) {
  return refuseOurs<int>("ibv_query_port_speed", context, port, speed);
}

int queryCounterCaps(ibv_context* context, void* caps,
                     std::size_t size) __asm__("_ibv_query_comp_cntr_caps");
int queryCounterCaps(ibv_context* context, void* caps, std::size_t size) {
  return refuseOurs<int>("_ibv_query_comp_cntr_caps", context, caps, size);
}

void* createCounter(ibv_context* context, void* attr) __asm__("ibv_create_comp_cntr");
void* createCounter(ibv_context* context, void* attr) {
  return refuseOurs<void*>("ibv_create_comp_cntr", context, attr);
}

void* allocDmaHandle(ibv_context* context, void* attr) __asm__("ibv_alloc_dmah");
void* allocDmaHandle(ibv_context* context, void* attr) {
  return refuseOurs<void*>("ibv_alloc_dmah", context, attr);
}

void* allocBuffer(ibv_pd* pd, std::size_t size, void* buffer) __asm__("ibv_alloc_buf");
void* allocBuffer(ibv_pd* pd, std::size_t size, void* buffer) {
  return refuseOurs<void*>("ibv_alloc_buf", pd, size, buffer);
}

void* regMrEx(ibv_pd* pd, void* attr) __asm__("ibv_reg_mr_ex");
void* regMrEx(ibv_pd* pd, void* attr) { return refuseOurs<void*>("ibv_reg_mr_ex", pd, attr); }

}  // namespace moonquake::standin
