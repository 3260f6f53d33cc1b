#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>

#include <cerrno>
#include <system_error>

#include "harness/netns/namespace_backend.h"
#include "harness/netns/namespace_topology.h"

namespace moonquake::netns {
namespace {

void enterNamespace(const FileDescriptor& ns_fd, int kind, std::string_view what) {
  if (setns(ns_fd.fd(), kind) == 0) return;
  throw UnavailableError(
      fmt::format("cannot enter {}: {}", what, std::generic_category().message(errno)));
}

/// /sys/class/net lists the interfaces of the namespace in which sysfs was mounted, and UCX takes
/// its TCP devices from there. Some containers forbid the mount, and the machine's list then stays.
void mountOwnSysfs() {
  if (unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) == 0)
    mount("sysfs", "/sys", "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
}

class KernelBackend final : public NamespaceBackend {
 public:
  KernelBackend(std::size_t nodes, std::uint16_t control_port)
      : topology_(makeTopology(nodes)), shaper_(topology_.router.get(), control_port) {}

  void enterUserNamespace() override {
    if (!topology_.user_namespace) return;
    enterNamespace(topology_.user_namespace, CLONE_NEWUSER,
                   "a user namespace, which takes a process with one thread");
    topology_.user_namespace = FileDescriptor();
  }

  void enter(NodeId node) override {
    enterUserNamespace();
    enterNamespace(topology_.nodes.at(node), CLONE_NEWNET, "a node's network namespace");
    mountOwnSysfs();
  }

  void configure(const TrafficClass& traffic_class, const LinkImpairment& impairment) override {
    shaper_.configure(traffic_class, impairment);
  }
  void addBottleneck(NodeId to, std::uint32_t bytes_per_second, Duration queue) override {
    shaper_.addBottleneck(to, bytes_per_second, queue);
  }
  PacketCounters count(const std::set<TrafficClass>& traffic_classes) override {
    return shaper_.count(traffic_classes);
  }

 private:
  NamespaceTopology topology_;
  TrafficShaper shaper_;
};

}  // namespace

std::unique_ptr<NamespaceBackend> makeKernelBackend(std::size_t nodes, std::uint16_t control_port) {
  return std::make_unique<KernelBackend>(nodes, control_port);
}

}  // namespace moonquake::netns
