// The protocol of reads and writes over a byte stream, which is a TCP connection or a shared ring.
// Each side sends MessageHeaders. The target sends kJoined, and then responds to each request, in
// order.
//
// A TCP connection opens with a JoinRequest frame. With an `auth_token`, a kChallenge and a
// JoinProof come between that and kJoined.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "engine/api/config/settings.h"
#include "engine/control/messages.h"
#include "engine/control/session_keys.h"
#include "engine/control/target_clock_estimate.h"

namespace moonquake::stream {

/// Asks on the control connection for the port on which the target accepts data connections.
struct DataPortRequest : EmptyMessage {
  static constexpr MessageType kType = MessageType::kTcpPort;

  struct Reply {
    std::uint16_t port = 0;
    static auto fields(auto& m) { return std::tie(m.port); }
  };
};

/// Adds a new data connection to a session. No payload is sent until the target has responded, so a
/// connection that was abandoned before then needs no fence, however late it arrives.
struct JoinRequest {
  static constexpr MessageType kType = MessageType::kTcpJoin;
  std::uint64_t token = 0;  ///< The session's token.
  std::uint64_t connection = 0;
  static auto fields(auto& m) { return std::tie(m.token, m.connection); }
};

/// The initiator's response to a kChallenge, which proves that it has the session's keys.
struct JoinProof {
  static constexpr MessageType kType = MessageType::kTcpProof;
  ChallengeOrProof proof{};
  static auto fields(auto& m) { return std::tie(m.proof[0], m.proof[1]); }
};

enum class MessageOp : std::uint32_t {
  kWrite = 1,  ///< The payload follows.
  kRead = 2,
  kJoined = 3,  ///< It carries the target's proof, if the target sent a challenge.
  kDone = 4,    ///< A write has been applied. For a read, the payload follows.
  kStale = 5,
  kOutOfRange = 6,
  kDenied = 7,
  kChallenge = 8,
  kExpired = 9,  ///< The write expired before all of it had been applied.
  /// Replaces a write that would expire on its way because the initiator has no recent reading of
  /// the target's clock. No payload follows, and the response is kExpired.
  kReadClock = 10,
  /// Makes the read or write that follows a scattered one. An array of AddressRange follows, whose
  /// lengths add up to that request's, and replace its address. There is no response.
  kExtents = 11,
  /// Either end may send it once the connection has joined. A chunk of the session's control stream
  /// follows, and there is no response.
  kControl = 20,
};

/// The header of every request and response. It is sent exactly as it is laid out in memory.
struct MessageHeader {
  MessageOp op{};
  std::uint32_t length = 0;
  std::uint64_t region = 0;
  std::uint64_t address = 0;
  /// In a write, this is its expiry. In kJoined and in each response, it is a reading of the
  /// target's clock.
  TargetTime time = kNeverExpires;
};
static_assert(std::has_unique_object_representations_v<MessageHeader>);

/// kChallenge and kJoined carry a 128-bit value in place of the region and the address.
inline MessageHeader headerWith(MessageOp op, const ChallengeOrProof& word) {
  return {op, 0, word[0], word[1]};
}
inline ChallengeOrProof wordOf(const MessageHeader& header) {
  return {header.region, header.address};
}

inline constexpr std::uint32_t kMaxPayloadBytes = 8 << 20;
static_assert(kMaxSliceBytes <= kMaxPayloadBytes);
inline constexpr std::size_t kMaxExtentsPerRequest = 256;
/// The most extents that an initiator has outstanding on one connection. A contiguous request has
/// one.
inline constexpr std::size_t kMaxOutstandingExtents = 16384;

}  // namespace moonquake::stream
