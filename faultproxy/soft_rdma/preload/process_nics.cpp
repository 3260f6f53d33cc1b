#include "faultproxy/soft_rdma/preload/process_nics.h"

#include <moonquake/forwarding_verbs.h>

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "faultproxy/hardware/hardware_verbs.h"
#include "faultproxy/soft_rdma/device/flush_key.h"
#include "faultproxy/soft_rdma/device/system_extra_verbs.h"
#include "faultproxy/soft_rdma/device/wire_address.h"
#include "faultproxy/soft_rdma/ibverbs_shim/path_calls.h"
#include "faultproxy/soft_rdma/ibverbs_shim/sysfs_tree.h"
#include "faultproxy/soft_rdma/preload/idle_timer.h"

namespace moonquake::preload {
namespace {

/// All of one user's programs share this fabric.
constexpr std::string_view kFabricName = "exec";
/// Hosts are numbered from 1. A LID encodes a host and one of its NICs, and LIDs from 0xc000 on are
/// multicast.
constexpr std::uint16_t kHosts = 0xc000 / kMaxNics - 1;
static_assert(kMaxNics <= soft::kNicsWithLids);

/// Exposes only the real devices that the user chose.
class RealDeviceVerbs final : public ForwardingVerbs {
 public:
  explicit RealDeviceVerbs(std::vector<std::string> names)
      : ForwardingVerbs(Verbs::system()), names_(std::move(names)) {}

  std::vector<std::string> deviceNames() override { return names_; }

 private:
  std::vector<std::string> names_;
};

/// Gives port 1 of each Ethernet NIC a LID that maps to its GID, because many programs address a
/// peer by LID unless they are given a GID index.
class LidEmulationVerbs final : public ForwardingVerbs {
 public:
  LidEmulationVerbs(std::shared_ptr<Verbs> device, std::uint16_t host,
                    SupervisorConnection& supervisor)
      : ForwardingVerbs(std::move(device)), host_(host), supervisor_(supervisor) {}

  int queryPort(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    if (const int error = inner().queryPort(context, port, attr)) return error;
    if (port != 1) return 0;
    const std::vector<std::string> names = deviceNames();
    attr->lid =
        host_ * kMaxNics + (std::ranges::find(names, context->device->name) - names.begin());
    return 0;
  }

  ibv_ah* createAh(ibv_pd* pd, ibv_ah_attr* attr) override {
    ibv_ah_attr routed = routeByGid(*attr);
    return inner().createAh(pd, &routed);
  }

  int modifyQp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    ibv_qp_attr routed = *attr;
    if ((mask & IBV_QP_AV) != 0) routed.ah_attr = routeByGid(attr->ah_attr);
    return inner().modifyQp(qp, &routed, mask);
  }

 private:
  ibv_ah_attr routeByGid(ibv_ah_attr path) {
    if (path.is_global != 0 || path.dlid == 0) return path;
    if (!warned_.exchange(true)) {
      supervisor_.reportNotice(
          "a QP is addressed by LID alone, which works here but not on a RoCE NIC");
    }
    path.is_global = 1;
    path.grh = {};
    std::ranges::copy(softGid(path.dlid / kMaxNics, path.dlid % kMaxNics), path.grh.dgid.raw);
    return path;
  }

  std::uint16_t host_;
  SupervisorConnection& supervisor_;
  std::atomic<bool> warned_ = false;
};

/// Tells the user when the program relies on the key of flush_key.h, which a card lacks.
class FlushKeyNoticeVerbs final : public ForwardingVerbs {
 public:
  FlushKeyNoticeVerbs(std::shared_ptr<Verbs> device, SupervisorConnection& supervisor)
      : ForwardingVerbs(std::move(device)), supervisor_(supervisor) {}

  int postSend(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) override {
    for (const ibv_send_wr* each = wr; each != nullptr; each = each->next) {
      const bool flushes =
          each->opcode == IBV_WR_RDMA_READ && each->num_sge == 1 &&
          soft::isUcxFlush(each->wr.rdma.rkey, each->wr.rdma.remote_addr, each->sg_list->length);
      if (!flushes || warned_.exchange(true)) continue;
      supervisor_.reportNotice(
          "UCX's fence reads through the key 0xff, which works here but not on a card; with any "
          "but a ConnectX, set UCX_FENCE_MODE=weak");
    }
    return inner().postSend(qp, wr, bad_wr);
  }

 private:
  SupervisorConnection& supervisor_;
  std::atomic<bool> warned_ = false;
};

SoftRdmaOptions deviceOptionsFor(std::uint16_t host, SupervisorConnection& supervisor) {
  const ProcessSetup& setup = supervisor.setup();
  SoftRdmaOptions options{
      .gids = {},
      .mtu = setup.mtu,
      .max_mr_size = setup.max_mr_size,
      .max_cqe = setup.max_cqe,
      .seed = host,
      .on_misuse = [&supervisor](const std::string& what) { supervisor.reportMisuse(what); },
      .infiniband = setup.hardware.infiniband,
      .ports_cabled = setup.ports_cabled,
      .pkeys = setup.pkeys,
      .visibility_delay = setup.hardware.late_visibility,
      .names = setup.names,
      .second_address = !setup.hardware.rail_only};
  for (std::size_t nic = 0; nic < setup.nics; ++nic) options.gids.push_back(softGid(host, nic));
  showRailsInGrhs(setup.hardware, setup.rails, options);
  return options;
}

}  // namespace

ProcessNics::ProcessNics(SupervisorConnection& supervisor) {
  const ProcessSetup& setup = supervisor.setup();
  if (!setup.real_devices.empty()) {
    verbs = std::make_shared<RealDeviceVerbs>(setup.real_devices);
    extra_verbs = std::make_shared<SystemExtraVerbs>();
    return;
  }

  // The search for a free address starts at a random one, so that a process seldom reuses a dead
  // one's.
  const std::uint16_t hosts = setup.hardware.infiniband ? soft::kHostsWithLids - 1 : kHosts;
  const std::uint64_t first = Env::system()->random() % hosts;
  for (std::uint16_t tried = 0; !fabric; ++tried) {
    host = 1 + (first + tried) % hosts;
    try {
      fabric = SoftFabric::join(deviceEnv(), kFabricName, deviceOptionsFor(host, supervisor));
      verbs = std::make_shared<FlushKeyNoticeVerbs>(fabric->device(), supervisor);
      if (!setup.hardware.infiniband)
        verbs = std::make_shared<LidEmulationVerbs>(verbs, host, supervisor);
      extra_verbs = std::dynamic_pointer_cast<ExtraVerbs>(fabric->device());
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::address_in_use || tried == hosts) throw;
    }
  }

  cm_network = {std::dynamic_pointer_cast<soft::MadAgent>(fabric->device()),
                soft::MachineAddresses::ofThisMachine(host)};
  if (setup.hardware.rail_only) cm_network.rails = setup.rails;
  sysfs_verbs = withAddressesOf({setup.hardware, setup.rails}, verbs);
  if (shim::sysfsTree() == nullptr) {
    sysfs_tree = shim::makeSysfsTree(deviceOptionsFor(host, supervisor));
    shim::useSysfsTree(sysfs_tree.c_str());
  }
}

}  // namespace moonquake::preload
