// The plain values that pass between a program, the engine and its transports.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake {

using Duration = std::chrono::nanoseconds;
using Closure = std::function<void()>;

/// Identifies a batch. It is never a pointer and is never reused; 0 is not a valid batch.
using BatchID = std::uint64_t;
/// Identifies an open handle on a peer's segment. It is never reused.
using SegmentID = std::uint64_t;

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): shared with Mooncake's TENT.
inline constexpr SegmentID LOCAL_SEGMENT_ID = 0;

/// NVLINK is CUDA IPC between processes on one host, and IOURING accesses files.
enum TransportType : int { UNSPEC = -1, RDMA, TCP, SHM, NVLINK, IOURING };

/// Sets a request's share of a busy path to its peer. No priority is ever starved.
enum Priority : int { PRIO_HIGH, PRIO_MEDIUM, PRIO_LOW };

/// Every status except INITIAL and PENDING is terminal.
enum TransferStatusEnum : int { INITIAL, PENDING, INVALID, CANCELED, COMPLETED, TIMEOUT, FAILED };

/// What peers may do with a registered buffer. Its owner may always read and write it.
enum Permission : int { kLocalReadWrite, kGlobalReadOnly, kGlobalReadWrite };

/// The engine's routing information for a request. It is opaque to all but the built-in transports.
struct TaskRoute;

struct Request {
  enum OpCode : int { READ, WRITE };

  OpCode opcode = READ;
  void* source = nullptr;  ///< The local buffer, for both reads and writes.
  SegmentID target_id = LOCAL_SEGMENT_ID;
  std::uint64_t target_offset = 0;  ///< A virtual address in the peer, or an offset in a file.
  std::size_t length = 0;
  /// The time from submission to the deadline; zero means the engine's `transfer_timeout`. Over
  /// TCP, no byte lands after the deadline. Over RDMA, a failed write may still land until the
  /// target calls `fencePeer`.
  Duration timeout{0};
  Priority priority = PRIO_MEDIUM;
  /// The transport to try first, if it serves both buffers. The task may still fail over.
  TransportType transport_hint = UNSPEC;
  /// The engine sets these two for its transports, and ignores what a caller puts here. The route
  /// is valid until the transport reports the task as terminal or quiescent. Requests that share
  /// one differ only in their place within the same two registrations.
  const TaskRoute* route = nullptr;
  std::size_t task = 0;  ///< The task's index in its batch.
};
// NOLINTEND(readability-identifier-naming, performance-enum-size)

struct TransferStatus {
  TransferStatusEnum s = INITIAL;
  std::size_t transferred_bytes = 0;
};

constexpr bool isTerminal(TransferStatusEnum status) {
  return status != INITIAL && status != PENDING;
}

/// Why a task ended without completing.
enum class FailureReason : std::uint8_t {
  kNone,
  kTimeout,       ///< The task's deadline passed.
  kCanceled,      ///< The task was cancelled, or the engine shut down.
  kStale,         ///< The peer restarted or unregistered the range. Open the segment again.
  kFenced,        ///< The peer called `fencePeer`. Open the segment again.
  kPeerDown,      ///< Nothing listens at the peer's address.
  kUnreachable,   ///< The transport has no working path to the peer.
  kOutOfRange,    ///< The peer has no buffer at that address.
  kDenied,        ///< The peer's buffer does not permit the operation.
  kUnregistered,  ///< The local buffer was unregistered while the task was using it.
  kNoTransport,   ///< No transport serves both buffers.
  kRefused,       ///< The transport refused the submission.
  kTransport,     ///< The transport reported a failure.
  kCorrupt,       ///< With `verify_checksums`, the two checksums differed on every attempt.
};

/// Describes the path that a task took and, if it failed, why.
struct TaskReport {
  FailureReason reason = FailureReason::kNone;
  std::string peer{};
  TransportType transport = UNSPEC;  ///< The transport of the last attempt.
  int nic = -1;                      ///< The local NIC on which it last failed, or -1.
  int completion_status = 0;         ///< The `ibv_wc_status` of that failure, or 0.
  int failovers = 0;                 ///< How often it moved between transports.
  std::string detail{};
};

struct Notification {
  std::string name;
  std::string msg;
};

struct MemoryOptions {
  /// Where the memory is: "cpu:N" for a NUMA node, or "cuda:N" for a GPU. With "*", the engine
  /// detects the location.
  std::string location = "*";
  Permission perm = kGlobalReadWrite;
};

struct SegmentInfo {
  struct Buffer {
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    std::string location;
    Permission perm = kGlobalReadWrite;
    Duration since{0};  ///< The peer's uptime when it registered this buffer.
  };

  std::string name;
  std::vector<Buffer> buffers;  ///< Sorted by address.
  /// Differs between two handles if the peer restarted between their openings.
  std::uint64_t incarnation = 0;
  /// Within one incarnation, differs between two handles if the peer fenced this engine between
  /// their openings.
  std::uint64_t admission = 0;
  /// How long the peer had been running when the handle was opened. It is `Duration::max()` if no
  /// peer was contacted, as for a file or the local segment.
  Duration uptime = Duration::max();
};

/// These return the names that logs, settings and scenarios use, such as "rdma", "COMPLETED" and
/// "peer_down".
std::string_view toString(TransportType type);
std::string_view toString(TransferStatusEnum status);
std::string_view toString(FailureReason reason);
/// Formats a report as one readable line, such as "stale: 10.0.0.2:7000 has restarted (peer
/// 10.0.0.2:7000, over rdma)".
std::string toString(const TaskReport& report);

std::optional<TransportType> parseTransportType(std::string_view name);
/// Returns every reason except kNone.
std::vector<FailureReason> failureReasons();

}  // namespace moonquake
