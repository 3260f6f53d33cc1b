// Carries the nodes' log lines to the harness in lockstep, where an RPC for each line would change
// the run. It is a view of memory that the processes share. Since their threads take turns, it
// needs no lock.
#pragma once

#include <moonquake/env.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "harness/scenario/scenario.h"

namespace moonquake::live {

class SharedLog {
 public:
  struct Header {
    std::chrono::steady_clock::time_point time{};
    harness::NodeIndex node = 0;
    LogLevel level{};
    std::size_t size = 0;
  };
  using Reader = std::function<void(const Header& header, std::string_view line)>;

  static constexpr std::size_t kBytes = 64 << 20;

  /// The memory must be all zeros at first.
  explicit SharedLog(std::span<std::byte> memory) : memory_(memory) {}

  /// A line that does not fit is dropped.
  void append(harness::NodeIndex node, LogLevel level, std::string_view line);
  /// Passes each line to `read`, in order, and empties the log.
  void drain(const Reader& read);

 private:
  /// The memory starts with the number of bytes that follow.
  std::size_t& used() { return *reinterpret_cast<std::size_t*>(memory_.data()); }
  std::span<std::byte> lines() { return memory_.subspan(sizeof(std::size_t)); }

  std::span<std::byte> memory_;
};

}  // namespace moonquake::live
