// What outlasts a node's restarts: its memory, and how far each of its flows has come.
#pragma once

#include "harness/workload/batch_buffers.h"
#include "harness/workload/node_settings.h"
#include "harness/workload/random_range.h"
#include "harness/workload/slot_region.h"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moonquake::harness {

class App;
struct Lane;

/// A flow's slots. A seat holds one batch; the one beyond `inflight` is kept for probes.
struct LaneLayout {
  /// Throws std::bad_alloc if no address space could hold them.
  explicit LaneLayout(const Flow& flow);

  struct Stretch {
    std::size_t offset = 0;
    std::size_t size = 0;
  };
  /// The memory of a batch's task of that index, within the memory of its seat.
  Stretch slot(std::size_t task, bool packed) const;

  std::size_t capacity = 0;
  std::size_t slot_bytes = 0;
  std::size_t seat_bytes = 0;
  std::size_t local_bytes = 0;
  /// Reads and writes have slots of their own, so that a failed write never spoils a read's source.
  std::size_t served_bytes = 0;
};

struct Member {
  Member(SlotContext& context, NodeIndex node, std::size_t served_bytes, std::size_t local_bytes);

  /// While a call with true has not had one with false, the node keeps its memory unregistered.
  void withhold(bool more);

  /// The next bytes of its memory.
  std::span<std::byte> take(std::size_t size);

  NodeIndex index;
  Tuning tuning;
  const std::span<std::byte> memory;
  std::span<std::byte> unused{memory};
  Region served;  ///< The slots of every lane that ends here. Empty if none does.
  std::size_t served_taken = 0;
  int withholds = 0;
  std::uint64_t lives = 0;  ///< How often it has started.
  std::vector<Lane*> outgoing;
  std::vector<Lane*> incoming;
  std::map<std::string, Lane*> notifiers;         ///< By the name on their notifications.
  std::map<std::size_t, FreeBerths> free_berths;  ///< By flow, of the lanes that end here.
  App* app = nullptr;                             ///< While it runs.
  TimePoint last_exit = TimePoint::min();
};

struct Lane {
  /// Takes its memory from the two members.
  Lane(SlotContext& slot_context, LaneIndex lane, Member& from, Member& to, const Random& random,
       std::span<const TracedTask> traced);

  /// How many of the trace's next tasks are of one request, up to `most`.
  std::size_t nextRequest(std::size_t most) const;
  /// Those have been submitted, and `next_tick` moves to the task after them.
  void replayed(std::size_t count);

  /// The first that is free, so that slots are reused as soon as can be. Null if none is.
  Seat* freeSeat();
  std::size_t busySeats() const;
  /// A task of that batch whose data is not, or at its end was not, in its destination.
  std::optional<std::uint64_t> taskLackingData(std::uint64_t batch) const;

  /// Whether it has had a task outstanding, or has been blocked, at any time from then on. Probes
  /// do not count.
  bool hadTrafficSince(TimePoint since) const;
  /// Whether a batch has come due that its source, being frozen or down, has not seen to.
  bool hasOverdueBatch(TimePoint since) const;

  SlotContext& context;
  LaneIndex index;
  const Flow& flow;
  Member& source;
  Member& target;
  LaneLayout layout;
  std::span<std::byte> local_memory;
  std::size_t served_offset;
  FreeBerths& free_berths;
  std::deque<Seat> seats;

  /// Two streams, so that a dropped tick does not move the later ones.
  Random timing;
  Random shapes;
  TimePoint start;
  TimePoint next_tick = start;
  TimePoint stop;
  std::span<const TracedTask> unreplayed;

  std::uint64_t tasks = 0;
  std::uint64_t batches = 0;
  std::uint64_t fences_begun = 0;  ///< By the target, against the source.
  std::uint64_t fences_ended = 0;
  /// When the source called the last `openSegment` that succeeded.
  TimePoint last_opened = TimePoint::min();
  bool recovered = false;
  bool blocked = false;
  TimePoint last_traffic = TimePoint::min();
  TimePoint last_astray = TimePoint::min();
  /// When a task last ended on each transport; under UNSPEC, one that may have tried any.
  std::map<TransportType, TimePoint> last_used;
  std::map<std::uint64_t, std::uint64_t> ended_lacking_data;  ///< Tasks by batch, if it notifies.
};

}  // namespace moonquake::harness
