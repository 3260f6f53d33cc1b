// A library to preload, which gives any program the null device as its only RDMA device.
#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>

#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"
#include "faultproxy/soft_rdma/ibverbs_shim/path_calls.h"
#include "faultproxy/soft_rdma/ibverbs_shim/sysfs_tree.h"
#include "harness/bench/null_device/null_device.h"

namespace moonquake::bench {
namespace {

class NoExtraVerbs final : public ExtraVerbs {
 public:
  ibv_srq* createSrq(ibv_pd*, ibv_srq_init_attr*) override { return unsupported(); }
  int modifySrq(ibv_srq*, ibv_srq_attr*, int) override { return EOPNOTSUPP; }
  int querySrq(ibv_srq*, ibv_srq_attr*) override { return EOPNOTSUPP; }
  int destroySrq(ibv_srq*) override { return EOPNOTSUPP; }
  int postSrqRecv(ibv_srq*, ibv_recv_wr*, ibv_recv_wr**) override { return EOPNOTSUPP; }
  int resizeCq(ibv_cq*, int) override { return EOPNOTSUPP; }
  int reregMr(ibv_mr*, int, ibv_pd*, void*, std::size_t, int) override { return EOPNOTSUPP; }
  ibv_mw* allocMw(ibv_pd*, ibv_mw_type) override { return unsupported(); }
  int deallocMw(ibv_mw*) override { return EOPNOTSUPP; }

 private:
  static std::nullptr_t unsupported() {
    errno = EOPNOTSUPP;
    return nullptr;
  }
};

/// It is never destroyed, since other libraries may make verbs calls from their own destructors.
struct NullVerbsState {
  std::shared_ptr<NullDevice> device = NullDevice::create();
  std::string sysfs_tree = shim::makeSysfsTree(
      {.gids = {SoftGid()}, .infiniband = true, .names = device->deviceNames()});
  std::unique_ptr<IbverbsShim> ibverbs_shim{};
};

NullVerbsState* state = nullptr;

[[gnu::constructor(101)]] void onLoad() {
  IbverbsShim::startOnDemand([] {
    state = new NullVerbsState;
    shim::useSysfsTree(state->sysfs_tree.c_str());
    state->ibverbs_shim = std::make_unique<IbverbsShim>(
        IbverbsShimOptions{.verbs = state->device,
                           .extra_verbs = std::make_shared<NoExtraVerbs>(),
                           .sysfs_verbs = state->device});
  });
}

}  // namespace

/// The total length of the work requests that this process has posted.
extern "C" std::uint64_t nullDeviceBytesPosted() {
  return state == nullptr ? 0 : state->device->bytesPosted();
}

}  // namespace moonquake::bench
