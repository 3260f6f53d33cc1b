#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "engine/rdma/handles.h"
#include "engine/util/deferred.h"

namespace moonquake::rdma {

/// A CQ that cannot overrun: each work request reserves its room first, since even an unsignalled
/// one completes when it is flushed. Belongs to its executor.
class CompletionQueue {
 public:
  using Consumer = std::function<void(const ibv_wc&)>;
  /// Must not destroy the queue.
  using TroubleHandler = std::function<void(const Status&)>;

  CompletionQueue(Verbs& verbs, Executor& executor, Cq cq, std::uint32_t capacity,
                  Consumer consumer, TroubleHandler on_trouble);

  ibv_cq* get() const { return cq_.get(); }

  /// Hands on what has completed, without waiting to be woken.
  void poll();

  /// An eighth of the room is kept for QPs that have no work yet, so that dead peers cannot hold
  /// all.
  enum Need : std::uint8_t { kFirst, kMore };

  /// While some wait for room, only the one whose turn it is has any.
  bool hasRoom(Need need) const { return suffices(need) && (serving_ || waiting_[need].empty()); }
  void reserve() { --room_; }
  /// For a work request whose completion has been polled.
  void release() { ++room_; }
  /// For the work of a destroyed QP, whose completions may still be in the queue.
  void releaseWhenDrained(std::uint32_t count);
  /// Runs `retry` once, in its turn. The room is its own only until it returns.
  void whenRoom(Need need, Closure retry) { waiting_[need].push_back(std::move(retry)); }

 private:
  enum class Polled : std::uint8_t { kEmpty, kMore, kFailed };

  Polled pollOnce();
  bool suffices(Need need) const { return room_ > (need == kFirst ? 0 : kept_); }
  bool mayServe(Need need) const { return suffices(need) && !waiting_[need].empty(); }
  void serveWaiters();

  Verbs& verbs_;
  const Cq cq_;
  std::uint32_t room_;
  const std::uint32_t kept_ = room_ / 8;
  std::uint32_t orphaned_ = 0;
  bool armed_ = false;
  Consumer consumer_;
  TroubleHandler on_trouble_;
  std::array<std::deque<Closure>, 2> waiting_;  ///< By need.
  bool serving_ = false;
  Deferred next_service_;
  Deferred next_poll_;
  std::unique_ptr<Watch> watch_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
