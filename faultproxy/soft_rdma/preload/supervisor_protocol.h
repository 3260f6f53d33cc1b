// The messages between a process under `moonquake exec` and that command, its supervisor. Both come
// from one build, so each message is a plain value that is sent as raw bytes.
//
// A process connects twice. On the first socket it sends `ProcessReport`s, and waits for an
// `ExecReply` to those that have one. On the second it receives `SupervisorCommand`s, and replies
// to each.
#pragma once

#include <moonquake/fault_verbs.h>
#include <moonquake/soft_fabric.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "faultproxy/soft_rdma/fabric/abstract_socket_address.h"
#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"

namespace moonquake::preload {

/// This environment variable holds the name of the supervisor's socket.
inline constexpr const char* kSupervisorEnvVar = "MOONQUAKE_EXEC";
inline constexpr std::size_t kMaxNics = 16;

template <std::size_t Size>
struct FixedString {
  FixedString(std::string_view text = "") { text.copy(bytes.data(), Size); }
  std::string str() const { return {bytes.data(), strnlen(bytes.data(), Size)}; }

  std::array<char, Size> bytes{};
};

using ExecReply = std::optional<std::uint64_t>;

/// The supervisor's first message on each socket.
struct ProcessSetup {
  std::uint64_t process = 0;
  std::size_t nics = 1;
  /// If the first name is not empty, the NICs are these real devices.
  std::array<FixedString<IBV_SYSFS_NAME_MAX>, kMaxNics> real_devices{};
  std::uint32_t mtu = SoftRdmaOptions().mtu;
  std::uint64_t max_mr_size = SoftRdmaOptions().max_mr_size;
  int max_cqe = SoftRdmaOptions().max_cqe;
  bool has_faults = false;
};

// Reports that get no reply.

/// Identifies this socket as the command socket of that process.
struct CommandSocketHello {
  std::uint64_t process;
};
/// A verbs object was created (1) or destroyed (-1).
struct ObjectCountReport {
  VerbsObjectKind kind;
  int change;
};
struct MisuseReport {
  FixedString<200> what;
};
/// A line for the supervisor to show to the user.
struct NoticeReport {
  FixedString<200> what;
};
/// A link fault's hits so far. They are sent unprompted, since the process may exit at any time.
struct LinkHitsReport {
  std::uint64_t fault;
  std::uint64_t hits;
};
/// A point in the program at which a fault may fire. The reporting thread then waits for
/// `ResumeThread`. Waiting for a reply would block the queries of other threads, which may hold a
/// lock that the faults need.
enum class TriggerPoint : std::uint8_t { kReadyToReceive, kReadyToSend, kPosting, kAwaitingEvent };

// Reports that get a reply.

/// The supervisor replies once it has applied the active faults to the process.
struct ReadyReport {
  FixedString<64> program;
};
/// Asks the supervisor for the result of one method of `VerbsFaults`.
struct FaultQuery {
  enum Kind : std::uint8_t { kFailCall, kFailWork, kFlipBit, kHoldCompletion } kind;
  int nic;
  VerbsCall call{};

  /// Returns the query's bit in `FaultSubscription::queries`.
  constexpr std::uint32_t bit() const {
    return 1U << (kind == kFailCall ? 4 + static_cast<int>(call) : static_cast<int>(kind));
  }
};

using ProcessReport =
    std::variant<CommandSocketHello, ObjectCountReport, MisuseReport, NoticeReport, LinkHitsReport,
                 ReadyReport, TriggerPoint, FaultQuery>;

// Commands from the supervisor.

/// Sets which queries and trigger points the process must send to the supervisor from now on.
struct FaultSubscription {
  std::uint32_t queries = 0;
  std::uint32_t trigger_points = 0;

  static constexpr std::uint32_t bit(TriggerPoint point) { return 1U << static_cast<int>(point); }
  bool operator==(const FaultSubscription&) const = default;
};
/// The faults that a `TriggerPoint` set off have been injected, so the paused thread may continue.
struct ResumeThread {};
/// Adds a `LinkFault` on all that the process sends and receives.
struct AddLinkFault {
  std::uint64_t fault;
  LinkFault::Effect effect;
  std::optional<int> nic;
  bool one_way;
  Duration delay;
  Duration jitter;
  double chance;
  std::uint64_t limit;
  std::uint64_t bytes_per_second;
  std::uint64_t seed;
};
/// The reply is the fault's count of hits.
struct RemoveLinkFault {
  std::uint64_t fault;
};
/// The reply is the number of QPs that were torn down.
struct TearDownQps {
  QpTeardown how;
  std::uint32_t nics;  ///< A bit mask of NIC indexes.
};
struct ReleaseCompletions {};
struct SetPortUp {
  std::size_t nic;
  bool up;
  bool silent;
};
struct SetDeviceFailed {
  std::size_t nic;
  bool failed;
};
struct ChangeGid {
  std::size_t nic;
  std::uint8_t network;  ///< The first byte of the new IPv4 address.
};
/// The reply is the number of CQs that were overrun.
struct OverrunCqs {
  std::size_t nic;
};

using SupervisorCommand =
    std::variant<FaultSubscription, ResumeThread, AddLinkFault, RemoveLinkFault, TearDownQps,
                 ReleaseCompletions, SetPortUp, SetDeviceFailed, ChangeGid, OverrunCqs>;

/// The index in a GID of the first byte of its IPv4 address.
inline constexpr std::size_t kNetworkByte = 12;

using soft::AbstractSocketAddress;
using soft::peerPidIfSameUser;

// Both functions block, and return false once the other end has gone.

template <typename Message>
bool sendMessage(int socket, const Message& message) {
  static_assert(std::is_trivially_copyable_v<Message>);
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof message, MSG_NOSIGNAL)) > 0;
}

template <typename Message>
bool receiveMessage(int socket, Message& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof message, MSG_TRUNC)) == sizeof message;
}

}  // namespace moonquake::preload
