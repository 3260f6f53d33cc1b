#pragma once

#include <functional>
#include <map>
#include <optional>

#include "engine/control/peer.h"
#include "engine/transports/rdma/messages.h"

namespace moonquake::rdma {

/// The keys that a peer has given in this session. Asking for them is also how a registration is
/// validated with its owner. Belongs to the network executor.
class KeyRing {
 public:
  using AnswerHandler = std::function<void(std::uint64_t region, bool granted)>;

  KeyRing(const Runtime& runtime, Peer& peer, AnswerHandler on_answer)
      : runtime_(runtime), peer_(peer), on_answer_(std::move(on_answer)) {}

  /// Null until the peer has answered; it is asked if need be. There must be a session.
  const AskKeys::Reply* find(std::uint64_t region);

  void forget(std::uint64_t region) { entries_.erase(region); }
  /// Answers come in order, so those that are still awaited are newer than the cause of this.
  void forgetAnswers();
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::optional<AskKeys::Reply> keys;
    std::optional<TimePoint> ask_at;  ///< For keys that lack a NIC.
  };

  void ask(std::uint64_t region);

  const Runtime& runtime_;
  Peer& peer_;
  const AnswerHandler on_answer_;
  std::map<std::uint64_t, Entry> entries_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
