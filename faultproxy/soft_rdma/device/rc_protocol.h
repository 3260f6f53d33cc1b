// The device's limits, and the arithmetic of the reliable-connection protocol.
#pragma once

#include <infiniband/verbs.h>
#include <moonquake/env.h>

#include <cstdint>

namespace moonquake::soft {

inline constexpr std::uint8_t kPort = 1;
inline constexpr int kGidTableSize = 8;
inline constexpr int kMaxQps = 1 << 18;
inline constexpr int kMaxMrs = 1 << 22;
inline constexpr std::uint32_t kMaxQueueDepth = 32768;
inline constexpr std::uint32_t kMaxSges = 16;
inline constexpr std::uint32_t kMaxInlineBytes = 256;
inline constexpr std::uint32_t kMaxMessageBytes = 1U << 30;
inline constexpr std::int64_t kMaxTrainBytes = 64 << 10;
inline constexpr std::uint8_t kMaxReadsInFlight = 16;

inline constexpr TimePoint kNever = TimePoint::max();

/// A packet sequence number that never wraps. Only its low 24 bits travel.
using Psn = std::int64_t;

constexpr std::uint32_t onWire(Psn psn) { return static_cast<std::uint32_t>(psn) & 0xffffff; }

/// The number nearest to `near` that travels as `wire`.
constexpr Psn fromWire(std::uint32_t wire, Psn near) {
  const Psn ahead = onWire(wire - near);
  return near + (ahead < (1 << 23) ? ahead : ahead - (1 << 24));
}

/// An empty message still takes a packet.
constexpr std::uint32_t packetsFor(std::uint32_t bytes, std::uint32_t mtu) {
  return bytes == 0 ? 1 : (bytes - 1) / mtu + 1;
}

/// The payload of the next train of a message: whole packets, and at least one.
constexpr std::uint32_t trainBytes(std::uint32_t remaining, std::uint32_t limit,
                                   std::uint32_t mtu) {
  const std::uint32_t most = limit < mtu ? mtu : limit / mtu * mtu;
  return remaining < most ? remaining : most;
}

constexpr std::uint32_t mtuBytes(ibv_mtu mtu) { return 128U << mtu; }

/// The wait that a QP's `timeout` attribute stands for, where 0 means no limit.
constexpr Duration ackTimeout(std::uint8_t code) { return Duration(std::int64_t{4096} << code); }

/// The wait that `min_rnr_timer` stands for: 10 us times 1, 2, 3, 4, 6, 8, 12 and so on, and 0
/// comes after 31.
constexpr Duration rnrDelay(std::uint8_t code) {
  const int step = code == 0 ? 32 : code;
  const int units = step == 1 ? 1 : (2 + step % 2) << (step / 2 - 1);
  return units * Duration(10'000);
}

}  // namespace moonquake::soft
