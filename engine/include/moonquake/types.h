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

/// Names a batch. Never a pointer and never reused; 0 is no batch.
using BatchID = std::uint64_t;
/// A handle on a peer's segment, as it was when it was opened. Never reused.
using SegmentID = std::uint64_t;

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): shared with Mooncake's TENT.
inline constexpr SegmentID LOCAL_SEGMENT_ID = 0;

/// NVLINK is CUDA IPC between the processes of one host, and IOURING reaches files.
enum TransportType : int { UNSPEC = -1, RDMA, TCP, SHM, NVLINK, IOURING };

/// A request's share of a busy path to its peer. None starves.
enum Priority : int { PRIO_HIGH, PRIO_MEDIUM, PRIO_LOW };

/// Every value but INITIAL and PENDING is terminal.
enum TransferStatusEnum : int { INITIAL, PENDING, INVALID, CANCELED, COMPLETED, TIMEOUT, FAILED };

/// What peers may do with a registered buffer. Its owner may always read and write it.
enum Permission : int { kLocalReadWrite, kGlobalReadOnly, kGlobalReadWrite };

/// Where the engine resolved a request to. Only the built-in transports look inside.
struct Route;

struct Request {
  enum OpCode : int { READ, WRITE };

  OpCode opcode = READ;
  void* source = nullptr;  ///< The local buffer, for reads and for writes.
  SegmentID target_id = LOCAL_SEGMENT_ID;
  std::uint64_t target_offset = 0;  ///< An address in the peer.
  std::size_t length = 0;
  /// From submission to the deadline; zero means the engine's `transfer_timeout`. No byte that TCP
  /// carries lands after the deadline. A failed write over RDMA may, until the target's
  /// `fencePeer`.
  Duration timeout{0};
  Priority priority = PRIO_MEDIUM;
  /// The transport to try first, if it serves both buffers. The task may still fail over.
  TransportType transport_hint = UNSPEC;
  /// Set by the engine for its transports, and valid until the transport reports the task terminal
  /// or quiet. What a caller puts here is ignored.
  const Route* route = nullptr;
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
  kTimeout,       ///< Its deadline passed.
  kCanceled,      ///< It was cancelled, or the engine shut down.
  kStale,         ///< The peer restarted or withdrew the range. Open the segment again.
  kFenced,        ///< The peer called `fencePeer`. Open the segment again.
  kPeerDown,      ///< Nothing listens at the peer's address.
  kUnreachable,   ///< The transport has no working path to the peer.
  kOutOfRange,    ///< The peer has no buffer at that address.
  kDenied,        ///< The peer's buffer does not permit the operation.
  kUnregistered,  ///< The local buffer was unregistered under it.
  kNoTransport,   ///< No transport serves both buffers.
  kRefused,       ///< The transport refused the submission.
  kTransport,     ///< The transport reported a failure.
  kCorrupt,       ///< With `verify_checksums`, its two ends kept differing.
};

/// How a task travelled and, if it failed, why.
struct TaskReport {
  FailureReason reason = FailureReason::kNone;
  std::string peer{};
  TransportType transport = UNSPEC;  ///< Of its last attempt.
  int nic = -1;                      ///< The local NIC on which it last failed, or -1.
  int completion_status = 0;         ///< The `ibv_wc_status` of that failure, or 0.
  int failovers = 0;                 ///< Moves between transports.
  std::string detail{};
};

struct Notification {
  std::string name;
  std::string msg;
};

struct MemoryOptions {
  /// "cpu:N" for a NUMA node, "cuda:N" for a GPU. With "*", the engine finds out.
  std::string location = "*";
  Permission perm = kGlobalReadWrite;
};

struct SegmentInfo {
  struct Buffer {
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    std::string location;
    Permission perm = kGlobalReadWrite;
    Duration since{0};  ///< The peer's uptime when it registered this.
  };

  std::string name;
  std::vector<Buffer> buffers;    ///< By rising address.
  std::uint64_t incarnation = 0;  ///< Differs between two handles if the peer restarted.
  std::uint64_t admission = 0;    ///< Otherwise differs if it fenced this engine between them.
  /// How long the peer had run when the handle was opened. The maximum where no peer was asked.
  Duration uptime = Duration::max();
};

/// The names that logs, settings and scenarios use: "rdma", "COMPLETED", "peer_down".
std::string_view toString(TransportType type);
std::string_view toString(TransferStatusEnum status);
std::string_view toString(FailureReason reason);
/// One line for a person, such as "stale: 10.0.0.2:7000 has restarted (over rdma)".
std::string toString(const TaskReport& report);

std::optional<TransportType> parseTransportType(std::string_view name);
/// Every reason but kNone.
std::vector<FailureReason> failureReasons();

}  // namespace moonquake
