// What the engine's core hands to the network side: who the peer is, and where a request goes.
#pragma once

#include <moonquake/env.h>
#include <moonquake/events.h>
#include <moonquake/types.h>

#include <atomic>
#include <memory>
#include <string>

#include "engine/control/messages.h"
#include "engine/control/range_history.h"
#include "engine/control/task_failure.h"
#include "engine/util/transport_types.h"

namespace moonquake {

class Peer;
namespace file {
class OpenFile;
}
namespace nearby {
class Grants;
}

/// The part of a peer that any thread may use. The peer is kept while anything holds this.
struct PeerRef : std::enable_shared_from_this<PeerRef> {
  std::string name;
  Address address;
  Peer* peer = nullptr;  ///< For the network executor. Null for this engine, and for a file.
  std::atomic<std::uint64_t> unfinished_tasks{0};
  std::atomic<int> rails{1};  ///< The most paths that one transport spreads a task over.
  std::atomic<TransportMask> paths_down{0};    ///< Transports that cannot reach the peer now.
  std::atomic<bool> may_send{false};           ///< As `Peer::maySend`.
  std::atomic<bool> nearby{false};             ///< Whether it is on this host, and lends memory.
  std::shared_ptr<nearby::Grants> grants;      ///< Set once, before `nearby` is.
  std::shared_ptr<const file::OpenFile> file;  ///< If the segment is one.
  Footprints footprints;  ///< For the network executor. Empty unless the peer is called by name.
  Identity last_named;    ///< Likewise: what a named segment last found here.

  bool isSelf() const { return peer == nullptr && !file; }
  bool anyPathUp(TransportMask among) const { return (among & ~paths_down.load()) != 0; }
};

struct Route {
  PeerRef* peer = nullptr;  ///< Whatever copies a route, to keep it, must hold its peer too.
  Identity identity;
  std::uint64_t local_region = 0;
  std::uint64_t remote_region = 0;
  /// The task's. A target that applies a write itself refuses it from then on.
  TimePoint deadline = TimePoint::max();
  /// Where the task could go next. With none of these up, a transport keeps trying.
  TransportMask fallbacks = 0;
  int damaged_attempts = 0;  ///< On this transport, as checksums have shown.
  BatchID batch = 0;
  std::size_t task = 0;
  /// The transports that reach that buffer only through host memory.
  TransportMask staged_here = 0;
  TransportMask staged_there = 0;

  bool stagedHere(TransportType type) const { return (staged_here & maskOf(type)) != 0; }
  bool stagedThere(TransportType type) const { return (staged_there & maskOf(type)) != 0; }

  /// That the first work of an attempt has been posted.
  Event startEvent(TransportType type, int nic = -1) const {
    return {.type = EventType::kTaskSubmitted,
            .peer = peer->name,
            .transport = type,
            .nic = nic,
            .batch = batch,
            .task = task};
  }
};

}  // namespace moonquake
