// What a run's history is made of: plain facts, seen in memory or through the public API.
#pragma once

#include "harness/scenario/scenario.h"
#include "harness/workload/data_pattern.h"

#include <moonquake/env.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

/// A lane is one flow between one pair of nodes. They are numbered through the flows, in order.
using LaneIndex = std::uint32_t;

struct LaneSpec {
  std::size_t flow = 0;
  NodePair pair{};
  // These are known once the workload has drawn them.
  TimePoint start{};
  TimePoint stop{};
  std::span<const TracedTask> trace{};
};

/// Where a slot is.
struct Place {
  NodeIndex node = 0;
  LaneIndex lane = 0;
  std::size_t slot = 0;
  bool served = false;  ///< In the target's memory, not the initiator's.
  bool shared = false;  ///< The other senders of that lane's flow use it too.
  bool packed = false;  ///< It has no guards: other slots adjoin it.
};

/// Bytes that are not what they should be.
struct Damage {
  Place place{};
  std::int64_t offset = 0;        ///< Of the first, from where a task's range begins.
  std::optional<Stamp> expected;  ///< None where a write was under way, or had failed.
  std::optional<Stamp> found;     ///< None if they are nobody's bytes.
  std::int64_t shift = 0;         ///< How far `found` lies from the offset that it was made for.
  bool beside = false;            ///< They adjoin the range of a task that has just ended.
  bool intruder = false;          ///< `found` is known to have come since the task was submitted.
};

struct Task {
  enum class Fate : std::uint8_t {
    kPending,
    kRead,    ///< A terminal status was read.
    kFreed,   ///< Its batch was freed first.
    kKilled,  ///< Its node was gone first.
  };

  LaneIndex lane = 0;
  std::uint64_t number = 0;  ///< In its lane, from 1.
  Request::OpCode op = Request::WRITE;
  std::size_t length = 0;
  TimePoint submitted{};
  Duration timeout{};
  /// On the run's clock. At the task's end it is moved by the time that this clock has lost.
  TimePoint deadline{};
  Duration lag{};      ///< The history's, when it was submitted.
  bool probe = false;  ///< It was submitted after healing, to prove recovery.

  /// The latest registration of the target's that its handle can have known.
  std::uint64_t generation = 0;
  /// When it was submitted, that registration was gone, or it was `fenced` or `astray`.
  bool doomed = false;
  bool astray = false;  ///< It was aimed past the end of that registration.
  bool fenced = false;  ///< The target's `fencePeer` had revoked its handle by then.

  // The rest is known once it has ended.
  Fate fate = Fate::kPending;
  TransferStatusEnum status = PENDING;
  TaskReport report{};
  TimePoint ended{};
  /// The target has had one registration from before the handle was opened until now, and has
  /// not fenced the handle.
  bool handle_current = false;
  bool recalled =
      false;  ///< Its node cancelled it, unregistered its buffer, or began to shut down.
  /// It is a library's, and its target has had no registration from its submission until now.
  bool met_no_memory = false;
  bool orphaned = false;  ///< Its node did not stay alive.
  /// For a task that read COMPLETED: what its destination lacks. Not for a doomed write.
  std::optional<Damage> missing{};

  bool completed() const { return status == COMPLETED; }
  Stamp payload() const { return {Stamp::Kind::kPayload, lane, number}; }
  Stamp scrub() const { return {Stamp::Kind::kScrub, lane, number}; }
};

/// A status call on a batch whose tasks have all ended.
struct BatchReading {
  LaneIndex lane = 0;
  std::uint64_t number = 0;  ///< In its lane, from 1.
  TransferStatusEnum status = PENDING;
  std::optional<std::uint64_t> failed_task{};  ///< One of its tasks that did not complete.
  TimePoint deadline{};                        ///< Of its notification, if it has one.
  /// It has a notification, whose target still stands and has just emptied its queue.
  bool target_heard = false;
};

/// Tasks that were due, and that their running node could never submit.
struct Unsent {
  LaneIndex lane = 0;
  std::uint64_t tasks = 0;
  TimePoint due{};
  Duration blocked_for{};  ///< How long the lane had been blocked when they were given up.
};

/// A notification that a node has received.
struct Notice {
  NodeIndex node = 0;
  std::optional<LaneIndex> lane{};  ///< None if no such notification was sent to this node.
  std::uint64_t batch = 0;
  std::optional<std::uint64_t> early_for{};  ///< A task of the batch whose data is not there.
};

/// An `openSegment` that succeeded.
struct Opening {
  LaneIndex lane = 0;
  TimePoint called{};
  bool shows_buffer = false;
  /// Whether the target's buffer was registered, if that was the same all through the call.
  std::optional<bool> registered{};
};

/// The objects that one process holds.
struct Holdings {
  std::size_t contexts = 0;
  std::size_t pds = 0;
  std::size_t mrs = 0;
  std::size_t cqs = 0;
  std::size_t qps = 0;
  std::size_t streams = 0;
  std::size_t listeners = 0;
  std::size_t watches = 0;
  std::size_t timers = 0;
  std::size_t executors = 0;
  // Of a live node's whole process.
  std::size_t heap_bytes = 0;
  std::size_t open_files = 0;

  std::size_t descriptors() const { return streams + listeners + watches; }
};

/// What a fault does to the paths that it touches, as far as the promises care.
struct Harm {
  enum class Kind : std::uint8_t {
    kSilence,  ///< Traffic is lost or late, so a task may have to wait.
    kRefusal,  ///< Attempts end in errors, so a task may use up its chances.
    kFreeze,   ///< The node does not run: a silence in which its own deadlines wait too.
    kOwn,      ///< The application's own doing, which each task's record shows.
  };

  Kind kind = Kind::kOwn;
  bool rdma = false;
  bool tcp = false;
  bool control = false;
  Duration lingers{0};               ///< For how long after the fault is undone.
  TransportType transport = UNSPEC;  ///< One that it touches, whichever that is.
};

/// One time that a fault was in force on one node. A single act begins and ends at once.
struct Spell {
  const Fault* fault = nullptr;
  NodeIndex node = 0;
  Harm harm{};
  TimePoint begin{};
  TimePoint end = TimePoint::max();

  bool overlaps(TimePoint from, TimePoint to) const {
    return begin <= to && from - harm.lingers <= end;
  }
  /// Whether it is on one of the two, and its `peer` key does not leave out the other.
  bool touches(NodePair pair) const;
};

/// An event of a node's engine.
struct EngineEvent {
  NodeIndex node = 0;
  std::optional<NodeIndex> peer{};
  EventType type{};
  TransportType transport = UNSPEC;
  int nic = -1;
  FailureReason reason = FailureReason::kNone;
};

}  // namespace moonquake::harness
