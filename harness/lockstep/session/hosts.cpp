#include "harness/lockstep/hosts.h"

#include "harness/lockstep/files/file.h"
#include "harness/lockstep/files/network.h"
#include "harness/lockstep/files/tcp.h"
#include "harness/lockstep/runtime/runtime_scope.h"

namespace moonquake::lockstep {

void addHost(std::uint32_t address) {
  withinRuntime([&] { network().hosts.try_emplace(address); });
}

void enterHost(std::uint32_t address) { currentProcess().host = address; }

void setControlPort(std::uint16_t port) {
  withinRuntime([&] { network().control_port = port; });
}

void setPartitioned(const Link& link, bool partitioned) {
  withinRuntime([&] {
    network().links[link].partitioned = partitioned;
    if (!partitioned) return;
    for (const auto& [id, process] : machine().processes) {
      for (File* file : process->files) {
        const Socket* socket = kindOf<Socket>(file);
        if (socket != nullptr && !socket->tcp.timer.entry) armIdleTimer(*file);
      }
    }
  });
}

std::uint64_t droppedPackets(const Link& link) {
  std::uint64_t packets = 0;
  withinRuntime([&] {
    const auto found = network().links.find(link);
    if (found != network().links.end()) packets = found->second.dropped_packets;
  });
  return packets;
}

}  // namespace moonquake::lockstep
