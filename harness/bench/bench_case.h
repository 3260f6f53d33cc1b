// One benchmark case: its transport, operation and sizes, and the errors that end it early.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "harness/bench/buffer_layout.h"

namespace moonquake::bench {

/// What `--transport` selects. kCuda is between GPUs, on whichever transport the engine picks.
enum class TransportChoice : std::uint8_t { kTcp, kShm, kRdma, kFile, kCuda };
inline constexpr auto kTransportChoiceNames =
    std::to_array<std::string_view>({"tcp", "shm", "rdma", "file", "cuda"});
inline constexpr auto kOpNames = std::to_array<std::string_view>({"read", "write"});

inline constexpr std::uint64_t kDefaultBatchSize = 64;
/// This is the default of `max_pending_tasks`.
inline constexpr std::uint64_t kMaxBatchSize = 65'536;

struct BenchCase {
  TransportChoice transport = TransportChoice::kTcp;
  Request::OpCode op = Request::WRITE;
  std::uint64_t size = 1 << 20;
  std::uint64_t batch = kDefaultBatchSize;
  std::uint64_t buffers = 1;  ///< The number of buffers at each end. Requests use them round robin.

  /// Returns a name such as "tcp-write-1MiB", with "-batch1" or "-buffers8" appended where those
  /// differ from the defaults.
  std::string name() const;
  /// Returns the options of `moonquake bench` that select this case.
  std::string commandLineOptions() const;
  /// Throws std::runtime_error if a number is out of bounds.
  void validate() const;

  BufferLayout layout() const { return {size, buffers, transport != TransportChoice::kFile}; }
  /// The number of batches after which every buffer has been used.
  std::uint64_t batchesPerCycle() const { return (buffers + batch - 1) / batch; }
  bool isWrite() const { return op == Request::WRITE; }

  bool operator==(const BenchCase&) const = default;
};

/// The cases that run when no transport is selected, sorted by transport.
std::vector<BenchCase> defaultSuite();

/// The case cannot run on these machines.
class CaseSkipped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The case ran, but a transfer failed or delivered wrong bytes.
class CaseFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Error = CaseFailed>
void throwIfError(const Status& status, std::string_view context) {
  if (!status.ok()) throw Error(status.withContext(context).message());
}

}  // namespace moonquake::bench
