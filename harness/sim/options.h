#pragma once

#include <moonquake/env.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace moonquake::sim {

using LogSink =
    std::function<void(TimePoint time, std::string_view host, LogLevel, std::string_view line)>;

/// What is the same throughout a machine room.
struct RoomOptions {
  std::uint64_t seed = 1;
  /// Of each RDMA NIC and of each host's port on the stream network, in each direction. Not 0.
  std::uint64_t bits_per_second = 100'000'000'000;
  /// One way. Each packet takes up to a quarter more, by the seed.
  Duration latency = std::chrono::microseconds(5);
  /// The most that one direction of a stream holds, written and not yet read. Not 0.
  std::size_t socket_buffer = std::size_t{512} << 10;
  /// How long an idle executor usually takes to wake, at most. See `RunQueue`.
  Duration wake_delay = std::chrono::microseconds(2);
  /// Gets the lines of `Env::log`. Without it they are dropped.
  LogSink log{};
};

}  // namespace moonquake::sim
