#pragma once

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

  /// While some wait for room, only the one whose turn it is has any.
  bool hasRoom() const { return room_ > 0 && (serving_ || waiting_for_room_.empty()); }
  void reserve() { --room_; }
  /// For a work request whose completion has been polled.
  void release() { ++room_; }
  /// For the work of a destroyed QP, whose completions may still be in the queue.
  void releaseWhenDrained(std::uint32_t count);
  /// Runs `retry` once, in its turn. The room is its own only until it returns.
  void whenRoom(Closure retry) { waiting_for_room_.push_back(std::move(retry)); }

 private:
  enum class Polled : std::uint8_t { kEmpty, kMore, kFailed };

  Polled pollOnce();
  void serveWaiters();

  Verbs& verbs_;
  const Cq cq_;
  std::uint32_t room_;
  std::uint32_t orphaned_ = 0;
  bool armed_ = false;
  Consumer consumer_;
  TroubleHandler on_trouble_;
  std::deque<Closure> waiting_for_room_;
  bool serving_ = false;
  Deferred next_service_;
  Deferred next_poll_;
  std::unique_ptr<Watch> watch_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
