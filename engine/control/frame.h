// Framing for the control protocol. A frame is a 32-bit length, a type, a call id and a body.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/util/wire.h"

namespace moonquake {

/// These numbers are part of the wire format: add new ones, and never reuse one.
enum class MessageType : std::uint8_t {
  kHello = 1,
  kReply = 2,
  kErrorReply = 3,
  kDescribe = 4,
  kNotify = 5,
  kCloseConnection = 6,
  kConnectionClosed = 7,
  kRegionRevoked = 8,
  kChecksum = 9,
  kKeyExchange = 10,
  kWatchRangeHistory = 14,
  kRangeHistoryNotice = 15,
  kRdmaConnect = 16,
  kRdmaKeys = 17,
  kRdmaFlush = 18,
  kRegionReleased = 24,
  kRdmaWatchNics = 28,
  kRdmaNicsChanged = 29,
  kTcpPort = 32,
  kTcpJoin = 33,
  kTcpProof = 34,
  kIntranodeAttach = 48,
  kIntranodeImport = 49,
  kOpenRing = 50,
  kOpenBounceBuffer = 80,
  kCopyChunks = 81,
  kBounceBufferNotice = 82,
  kAcknowledgement = 96,
  kPing = 97,
  kResume = 98,
  kResumeProof = 99,
};

inline constexpr std::size_t kFrameLengthBytes = sizeof(std::uint32_t);
inline constexpr std::size_t kMaxNotificationBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxHandshakeBytes = 1024;
inline constexpr std::size_t kMaxRequestBytes = kMaxNotificationBytes + 1024;
inline constexpr std::size_t kMaxReplyBytes = std::size_t{64} << 20;

struct ControlFrame {
  MessageType type{};
  std::uint64_t call_id = 0;  ///< A reply has the id of its request.
  std::string_view body;

  std::size_t encodedBytes() const {
    return kFrameLengthBytes + sizeof type + sizeof call_id + body.size();
  }
};

template <wire::Struct Body>
std::string encodeFrame(MessageType type, std::uint64_t call_id, const Body& body) {
  std::string bytes(kFrameLengthBytes, '\0');
  wire::Writer writer(bytes);
  writer.put(type);
  writer.put(call_id);
  writer.put(body);
  const auto length = static_cast<std::uint32_t>(bytes.size() - kFrameLengthBytes);
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

/// Reads the length prefix at the start of `bytes`, or returns nothing if it has not fully arrived.
inline std::optional<std::size_t> frameLength(std::string_view bytes) {
  std::uint32_t length = 0;
  if (!wire::Reader(bytes).get(length)) return std::nullopt;
  return length;
}

/// `bytes` is the frame without its length prefix.
inline std::optional<ControlFrame> decodeFrame(std::string_view bytes) {
  wire::Reader reader(bytes);
  ControlFrame frame;
  if (!reader.get(frame.type) || !reader.get(frame.call_id)) return std::nullopt;
  frame.body = reader.rest();
  return frame;
}

}  // namespace moonquake
