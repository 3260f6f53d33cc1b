#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/engine_runtime.h"
#include "engine/control/server_session.h"
#include "engine/platform/os/restartable_copy.h"
#include "engine/platform/os/socket.h"
#include "engine/transports/intranode/target/export_table.h"

namespace moonquake::intranode {

/// The local peers that may be copying to or from this engine's memory. A peer is remembered after
/// its session has ended for as long as it has a copy in progress. Belongs to the network executor.
///
/// A copy that does not end within a millisecond may belong to a stopped process. If the copy is a
/// restartable sequence, a preemption pass aborts it: a thread runs on each CPU on which the peer
/// has copied.
class AttachedPeers {
 public:
  using DoneCallback = std::function<void(Status)>;

  AttachedPeers(const EngineRuntime& runtime, const ExportTable& export_table)
      : runtime_(runtime), export_table_(export_table) {}

  /// Sends the owner page and a new session page over `socket`. The peer stays attached until the
  /// session closes that connection.
  Status attach(ServerSession& session, std::uint64_t connection, os::Socket socket);
  /// Returns null if that connection is not an attached peer's.
  const os::Socket* socketOf(const ServerSession& session, std::uint64_t connection) const;

  /// Runs `done` once the ended sessions of that peer have no copy in progress. It gets an error if
  /// they still have one after `control_timeout`.
  void drainEndedSessions(const std::string& name, DoneCallback done);
  /// Does the same for earlier processes that had this session's name. The timeout is half as long,
  /// so that the error reaches an initiator that is waiting for a reply.
  void drainOldIncarnations(ServerSession& session, DoneCallback done);
  /// Does the same for the copies of all peers in a slot that has been revoked.
  void drainSlot(std::uint32_t slot, DoneCallback done);
  /// Call this once every session has ended. It blocks, for up to `control_timeout`, until no peer
  /// has a copy in progress, and then finishes all waits. Later waits are answered at once. After
  /// an error it can be called again.
  Status close();

 private:
  struct AttachedPeer {
    std::string name;
    std::uint64_t incarnation = 0;
    std::uint64_t token = 0;
    std::uint64_t connection = 0;
    os::Socket socket;
    FileDescriptor pidfd{};  ///< Empty if the kernel does not provide one.
    os::MemoryMapping session_page{};
    /// The number of preemption passes that had started when its session ended, if it has.
    std::optional<std::uint64_t> detached_at_pass{};
    /// The last preemption pass that reached all of its CPUs.
    std::uint64_t preempted_in_pass = 0;
  };
  /// A caller that is waiting for the copies of certain peers to end.
  struct DrainWait {
    std::function<bool(const AttachedPeer&)> blocked_by;
    TimePoint deadline;
    DoneCallback done;
  };
  class InboundAttachment;

  /// Returns whether the peer may have a copy in progress in the slots [first, end). `passes` is
  /// the number of preemption passes that had started when such copies were forbidden.
  static bool mayBeCopying(const AttachedPeer& peer, std::uint32_t first, std::uint32_t end,
                           std::uint64_t passes);
  void startWait(std::function<bool(const AttachedPeer&)> blocked_by, Duration timeout,
                 DoneCallback done);
  void removeDrained();
  /// Finishes the waits that are satisfied or have timed out.
  void finishWaits();
  void onTimer();
  /// Collects the result of a preemption pass that has ended, and starts another if a peer needs
  /// it.
  void advancePreemption();
  bool needsPreemption(const AttachedPeer& peer) const;

  const EngineRuntime& runtime_;
  const ExportTable& export_table_;
  std::list<AttachedPeer> peers_;
  std::list<DrainWait> waits_;
  std::uint64_t passes_started_ = 0;
  std::future<os::CpuSet> current_pass_;  ///< Its result is the set of CPUs that the pass reached.
  TimePoint next_pass_at_{};
  bool closed_ = false;
  std::unique_ptr<Timer> timer_;  ///< It is created when the first peer attaches.
  LifetimeGuard lifetime_;
};

}  // namespace moonquake::intranode
