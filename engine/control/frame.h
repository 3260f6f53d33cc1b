// The unit of the control protocol: a 32-bit length, then a type, a call number and a body.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/util/wire.h"

namespace moonquake {

/// These numbers are on the wire: add new ones, and never reuse one.
enum class MessageType : std::uint8_t {
  kHello = 1,
  kReply = 2,
  kRefusal = 3,
  kDescribe = 4,
  kNotify = 5,
  kCloseConnection = 6,
  kConnectionClosed = 7,
  kRegionRevoked = 8,
  kChecksum = 9,
  kKnock = 10,
  kWatchFootprint = 14,
  kFootprintGrew = 15,
  kRdmaConnect = 16,
  kRdmaKeys = 17,
  kRdmaFlush = 18,
  kTcpPort = 32,
  kTcpJoin = 33,
  kTcpProof = 34,
  kNearbyAttach = 48,
  kNearbyBorrow = 49,
  kOpenStage = 80,
  kMovePieces = 81,
  kStageNews = 82,
};

inline constexpr std::size_t kFrameLengthBytes = sizeof(std::uint32_t);
inline constexpr std::size_t kMaxNotificationBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxGreetingBytes = 1024;
inline constexpr std::size_t kMaxRequestBytes = kMaxNotificationBytes + 1024;
inline constexpr std::size_t kMaxReplyBytes = std::size_t{64} << 20;

struct Frame {
  MessageType type{};
  std::uint64_t call = 0;  ///< A reply has its request's number.
  std::string_view body;
};

template <wire::Struct Body>
std::string encodeFrame(MessageType type, std::uint64_t call, const Body& body) {
  std::string bytes(kFrameLengthBytes, '\0');
  wire::Writer writer(bytes);
  writer.put(type);
  writer.put(call);
  writer.put(body);
  const auto length = static_cast<std::uint32_t>(bytes.size() - kFrameLengthBytes);
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

/// How many bytes follow the length at the start of `bytes`, if that much of it has arrived.
inline std::optional<std::size_t> frameLength(std::string_view bytes) {
  std::uint32_t length = 0;
  if (!wire::Reader(bytes).get(length)) return std::nullopt;
  return length;
}

/// `bytes` is what follows the length.
inline std::optional<Frame> decodeFrame(std::string_view bytes) {
  wire::Reader reader(bytes);
  Frame frame;
  if (!reader.get(frame.type) || !reader.get(frame.call)) return std::nullopt;
  frame.body = reader.rest();
  return frame;
}

}  // namespace moonquake
