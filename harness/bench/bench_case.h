// What one benchmark moves, and by which way.
#pragma once

#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "harness/bench/buffer_layout.h"

namespace moonquake::bench {

/// kCuda is between GPUs, on whichever transport the engine picks.
enum class Path : std::uint8_t { kTcp, kShm, kRdma, kFile, kCuda };
inline constexpr auto kPathNames =
    std::to_array<std::string_view>({"tcp", "shm", "rdma", "file", "cuda"});
inline constexpr auto kOpNames = std::to_array<std::string_view>({"read", "write"});

inline constexpr std::uint64_t kUsualBatch = 64;
/// The default of `max_pending_tasks`.
inline constexpr std::uint64_t kLargestBatch = 65'536;

struct Case {
  Path path = Path::kTcp;
  Request::OpCode op = Request::WRITE;
  std::uint64_t size = 1 << 20;
  std::uint64_t batch = kUsualBatch;
  std::uint64_t buffers = 1;  ///< At each end. Requests take them in turn.

  /// "tcp-write-1MiB", then "-batch1" and "-buffers8" where those are unusual.
  std::string name() const;
  /// Those of `moonquake bench` that choose it.
  std::string options() const;
  /// Throws std::runtime_error if a number is out of bounds.
  void check() const;

  Layout layout() const { return {size, buffers, path != Path::kFile}; }
  /// The batches after which every buffer has been used.
  std::uint64_t cycle() const { return (buffers + batch - 1) / batch; }
  bool writes() const { return op == Request::WRITE; }

  bool operator==(const Case&) const = default;
};

/// Sorted by path.
std::vector<Case> suite();

}  // namespace moonquake::bench
