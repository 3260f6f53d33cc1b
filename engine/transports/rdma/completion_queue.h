#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "engine/transports/rdma/verbs_handles.h"
#include "engine/util/deferred_work.h"

namespace moonquake::rdma {

/// A CQ that cannot overrun: each work request reserves its room first, since even an unsignalled
/// one completes when it is flushed. Belongs to its executor.
class CompletionQueue {
 public:
  using Consumer = std::function<void(const ibv_wc&)>;
  /// Must not destroy the queue.
  using TroubleHandler = std::function<void(const Status&)>;

  /// `cq` must outlive it.
  CompletionQueue(Verbs& verbs, Executor& executor, ibv_cq* cq, std::uint32_t capacity,
                  Consumer consumer, TroubleHandler on_trouble);

  /// Hands on what has completed, without waiting to be woken.
  void poll();

  /// So that dead peers and rails cannot hold all the room, an eighth of it is kept for QPs that
  /// have no work yet, and probes get at most half.
  enum Need : std::uint8_t { kProbe, kFirst, kMore };
  static constexpr int kLeastCapacity = 2;

  /// While some wait for room, only the one whose turn it is has any.
  bool hasRoom(Need need) const {
    return suffices(need) && (serving_ || (waiting_[need].empty() && !mayServe(kProbe)));
  }
  /// What is left for a QP that has work already, if nobody else is waiting.
  std::uint32_t spareRoom() const {
    const bool contested = std::ranges::any_of(waiting_, [](auto& line) { return !line.empty(); });
    return contested || room_ < kept_ ? 0 : room_ - kept_;
  }
  void reserve(std::uint32_t count) { room_ -= count; }
  /// Call it with 1 as a probe reserves its room, and with -1 as it gives that back.
  void countProbes(int change) { probes_left_ -= change; }
  /// For work requests of which the last one's completion has been polled.
  void release(std::uint32_t count) { room_ += count; }
  /// For the work of a destroyed QP, whose completions may still be in the queue.
  void releaseWhenDrained(std::uint32_t count);
  /// Runs `retry` once, in its turn. The room is its own only until it returns.
  void whenRoom(Need need, Closure retry) { waiting_[need].push_back(std::move(retry)); }

 private:
  enum class Polled : std::uint8_t { kEmpty, kMore, kFailed };

  Polled pollOnce();
  bool suffices(Need need) const {
    return room_ > (need == kMore ? kept_ : 0) && (need != kProbe || probes_left_ > 0);
  }
  bool mayServe(Need need) const { return suffices(need) && !waiting_[need].empty(); }
  /// The first line that has a waiter and room for it, or null.
  std::deque<Closure>* dueLine();
  void serveWaiters();

  Verbs& verbs_;
  ibv_cq* const cq_;
  std::uint32_t room_;
  const std::uint32_t kept_ = room_ / 8;
  int probes_left_ = static_cast<int>((room_ + 1) / 2);
  std::uint32_t orphaned_ = 0;
  bool armed_ = false;
  Consumer consumer_;
  TroubleHandler on_trouble_;
  std::array<std::deque<Closure>, 3> waiting_;  ///< By need.
  bool serving_ = false;
  Deferred next_service_;
  Deferred next_poll_;
  std::unique_ptr<Watch> watch_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
