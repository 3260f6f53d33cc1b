// The shared file of a ring stream. It starts as zeros, and its layout is part of the protocol.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace moonquake::shm {

inline constexpr std::size_t kRingBytes = 1 << 20;

/// The state of one direction. Either process can write all of it, so each keeps its own position
/// in private memory too, and checks the other's against that.
///
/// An end that is about to sleep sets its flag and then reads the other's position. An end that has
/// stored its position then reads the flag. All of this is sequentially consistent, so either the
/// sleeper sees the new position, or it is woken.
struct RingControl {
  /// Each counts bytes since the start. They lie apart, since CPUs fetch cache lines in pairs.
  alignas(128) std::atomic<std::uint64_t> written;
  alignas(128) std::atomic<std::uint64_t> consumed;
  alignas(128) std::atomic<std::uint32_t> reader_sleeps;
  std::atomic<std::uint32_t> writer_sleeps;
};

/// The target writes direction 0, and the initiator direction 1.
struct RingFile {
  /// The bytes come first, so that they fill whole pages.
  std::array<std::array<std::byte, kRingBytes>, 2> bytes;
  std::array<RingControl, 2> control;
};

}  // namespace moonquake::shm
