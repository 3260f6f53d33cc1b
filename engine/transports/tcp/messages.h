// The TCP transport's protocol. A data stream opens with a Join frame. After that each side sends
// Headers, and the target answers the Join and then each request, in order. With an `auth_token`,
// a kChallenge and a Proof come between the Join and its answer.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "engine/api/config/settings.h"
#include "engine/control/messages.h"
#include "engine/control/session_keys.h"
#include "engine/control/target_clock.h"

namespace moonquake::tcp {

/// On the control channel.
struct AskPort : Empty {
  static constexpr MessageType kType = MessageType::kTcpPort;

  struct Reply {
    std::uint16_t port = 0;
    static auto fields(auto& m) { return std::tie(m.port); }
  };
};

/// No payload follows until it is answered. So a stream that was abandoned before then owes no
/// fence, however late it arrives.
struct Join {
  static constexpr MessageType kType = MessageType::kTcpJoin;
  std::uint64_t token = 0;  ///< Of the session.
  std::uint64_t connection = 0;
  static auto fields(auto& m) { return std::tie(m.token, m.connection); }
};

struct Proof {
  static constexpr MessageType kType = MessageType::kTcpProof;
  Word128 proof{};
  static auto fields(auto& m) { return std::tie(m.proof[0], m.proof[1]); }
};

enum class Op : std::uint32_t {
  kWrite = 1,  ///< The payload follows.
  kRead = 2,
  kJoined = 3,  ///< Carries the target's proof, if it made a challenge.
  kDone = 4,    ///< A write has been applied; for a read, the payload follows.
  kStale = 5,
  kOutOfRange = 6,
  kDenied = 7,
  kChallenge = 8,
  kExpired = 9,  ///< The write's time came before all of it had been applied.
  /// Takes the place of a write that would expire on its way, for want of a recent reading of the
  /// target's clock. No payload follows, and the answer is kExpired.
  kAskTime = 10,
};

/// Sent as it lies in memory.
struct Header {
  Op op{};
  std::uint32_t length = 0;
  std::uint64_t region = 0;
  std::uint64_t address = 0;
  /// In a write, when it expires. In kJoined and in each answer, a reading of the target's clock.
  TargetTime time = kNeverExpires;
};
static_assert(std::has_unique_object_representations_v<Header>);

/// kChallenge and kJoined carry a word in place of a region and an address.
inline Header headerWith(Op op, const Word128& word) { return {op, 0, word[0], word[1]}; }
inline Word128 wordOf(const Header& header) { return {header.region, header.address}; }

inline constexpr std::uint32_t kMaxPayloadBytes = 8 << 20;
static_assert(kMaxSliceBytes <= kMaxPayloadBytes);
/// The most requests that an initiator leaves unanswered on one stream.
inline constexpr std::size_t kMaxUnanswered = 256;

}  // namespace moonquake::tcp
