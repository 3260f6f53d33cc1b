// What the engine's core passes to the transports: which peer a request is for, and how it gets
// there.
#pragma once

#include <moonquake/env.h>
#include <moonquake/events.h>
#include <moonquake/types.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/messages.h"
#include "engine/control/missed_deadlines.h"
#include "engine/control/range_history.h"
#include "engine/control/task_failure.h"
#include "engine/util/transport_types.h"

namespace moonquake {

class Peer;
namespace file {
class OpenFile;
}
namespace intranode {
class ImportTable;
}

/// The part of a peer's state that any thread may use. The Peer is kept while anything holds this.
struct PeerRef : std::enable_shared_from_this<PeerRef> {
  std::string name;
  Address address;
  /// Only the network executor may use it. It is null for this engine itself, and for a file.
  Peer* peer = nullptr;
  std::atomic<std::uint64_t> unfinished_tasks{0};
  std::atomic<int> rails{1};  ///< The most rails that any one transport spreads a task over.
  /// The transports whose forecast says that they are down. New tasks pass them by.
  std::atomic<TransportMask> down_transports{0};
  MissedDeadlines missed_deadlines;
  /// Whether a session is open and no fence is pending, so that no range needs to be checked.
  std::atomic<bool> may_send{false};
  std::atomic<bool> same_host{false};  ///< Whether the peer is on this host and exports memory.
  std::shared_ptr<intranode::ImportTable> imports;  ///< It is set once, before `same_host` is.
  std::shared_ptr<const file::OpenFile> file;       ///< Set if the segment is a file.
  /// Only the network executor may use it. It is empty unless the peer is addressed by name.
  RegisteredRangeHistory range_history;
  /// The identity that a named segment last found here. Only the network executor may use it.
  PeerIdentity last_named_identity;

  bool isSelf() const { return peer == nullptr && !file; }
  bool anyPathUp(TransportMask among) const { return (among & ~down_transports.load()) != 0; }
  void setDown(TransportType type, bool down) {
    down_transports = (down_transports & ~maskOf(type)) | (down ? maskOf(type) : 0);
  }
};

/// Says that an attempt ended only so that its task could continue on another transport.
struct Handover {
  /// The transport that would be sooner. It is UNSPEC if this one is down, and any other will do.
  TransportType to = UNSPEC;
  std::uint64_t finished_bytes = 0;  ///< So many of the first bytes need not be sent again.
};

/// Where one attempt at a run of tasks goes: its peer, its two regions, and its limits.
struct TaskRoute {
  /// Code that keeps a copy of a route must also hold a reference to its peer.
  PeerRef* peer = nullptr;
  PeerIdentity identity;
  std::uint64_t local_region = 0;
  std::uint64_t remote_region = 0;
  /// The task's deadline. A target that applies a write itself refuses it after this time.
  TimePoint deadline = TimePoint::max();
  TimePoint started{};  ///< When the attempt was submitted.
  /// Where a built-in transport's `explainTask` reports a handover, which a TaskReport cannot say.
  std::optional<Handover>* handover = nullptr;
  /// The transports that the task could fail over to. While none is up, the current one keeps
  /// retrying.
  TransportMask fallbacks = 0;
  TransportMask failed_on = 0;  ///< The transports that have failed the task.
  /// The fallbacks to which it may move for speed, and those of them that it prefers to this one.
  TransportMask alternatives = 0;
  TransportMask preferred = 0;
  int moves = 0;             ///< How often it has moved for speed.
  int remote_gpu = -1;       ///< The peer's GPU that holds the remote buffer, or -1.
  int corrupt_attempts = 0;  ///< How many attempts on this transport have failed their checksum.
  BatchID batch = 0;
  /// The transports that reach the local or the remote buffer only through a bounce buffer.
  TransportMask staged_local = 0;
  TransportMask staged_remote = 0;

  bool isStagedLocal(TransportType type) const { return (staged_local & maskOf(type)) != 0; }
  bool isStagedRemote(TransportType type) const { return (staged_remote & maskOf(type)) != 0; }

  /// The event which reports that a task's first slice has been posted.
  Event startEvent(std::size_t task, TransportType type, int nic = -1) const {
    return {.type = EventType::kTaskSubmitted,
            .peer = peer->name,
            .transport = type,
            .nic = nic,
            .batch = batch,
            .task = task};
  }
};

}  // namespace moonquake
