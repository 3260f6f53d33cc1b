// The sending side of the fabric: a connection to each NIC that this device sends to.
//
// `send` writes straight to the socket when it can, on the caller's thread. Only the fabric's
// thread opens and closes sockets, so they are all in its network namespace.
#pragma once

#include <moonquake/internal/soft_wire.h>
#include <poll.h>

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "faultproxy/soft_rdma/fabric/bounded_packet_queue.h"
#include "faultproxy/soft_rdma/fabric/link_fault_injector.h"
#include "faultproxy/soft_rdma/fabric/packet_socket.h"

namespace moonquake::soft {

class Departures final : public SoftWire {
 public:
  /// `wake` makes the fabric's thread poll anew.
  Departures(std::shared_ptr<Env> env, std::string fabric, Closure wake);

  TimePoint send(SoftPacket packet) override;
  std::uint64_t overflows();
  /// Whether nothing waits here.
  bool idle();

  /// Faults on what is sent, as `Arrivals` has them.
  Arrivals::FaultId add(const LinkFault& fault);
  void remove(Arrivals::FaultId id);
  std::uint64_t hits(Arrivals::FaultId id);
  TimePoint release();

  /// For the fabric's thread: `watch` appends what to poll, and `serve` takes just those back.
  void watch(std::vector<pollfd>& fds);
  void serve(std::span<const pollfd> polled);
  /// Once that thread has ended. All that is sent afterwards vanishes.
  void cut();

 private:
  struct Waiting {
    SoftPacket packet;
  };

  struct Outlet {
    OwnedFd socket;
    Backlog<Waiting> backlog;

    void flush();
  };

  TimePoint dispatch(SoftPacket packet);
  bool dial(const SoftGid& gid, Outlet& outlet);

  const std::shared_ptr<Env> env_;
  const std::string fabric_;
  std::mutex mutex_;
  Closure wake_;
  Arrivals faults_;
  std::map<SoftGid, Outlet> outlets_;
  std::vector<Outlet*> watched_;
  std::uint64_t overflows_ = 0;
  int reported_error_ = 0;
};

}  // namespace moonquake::soft
