// What a process under `moonquake exec` and that command, its supervisor, say to each other. Both
// are of one build, so each message is a plain value, sent as it lies in memory.
//
// A process connects twice. On the first socket it sends `Report`s, and waits for an `Answer` to
// those that have one. On the second it takes `Order`s, and gives an `Answer` to each.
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

/// Holds the name of the supervisor's socket.
inline constexpr const char* kSupervisorVariable = "MOONQUAKE_EXEC";
inline constexpr std::size_t kMaxNics = 16;

template <std::size_t Size>
struct Text {
  Text(std::string_view text = "") { text.copy(bytes.data(), Size); }
  std::string str() const { return {bytes.data(), strnlen(bytes.data(), Size)}; }

  std::array<char, Size> bytes{};
};

using Answer = std::optional<std::uint64_t>;

/// What the supervisor says first on each socket.
struct Setup {
  std::uint64_t process = 0;
  std::size_t nics = 1;
  /// If the first has a name, the NICs are these real devices.
  std::array<Text<IBV_SYSFS_NAME_MAX>, kMaxNics> real_devices{};
  std::uint32_t mtu = SoftRdmaOptions().mtu;
  std::uint64_t max_mr_size = SoftRdmaOptions().max_mr_size;
  int max_cqe = SoftRdmaOptions().max_cqe;
  bool has_faults = false;
};

// Reports that have no answer.

/// This socket is the second of that process.
struct TakesOrders {
  std::uint64_t process;
};
struct Counted {
  VerbsObject kind;
  int change;
};
struct Misused {
  Text<200> what;
};
struct Remarked {
  Text<200> what;
};
/// So far. They are sent unasked, since the process may end at any time.
struct LinkHits {
  std::uint64_t fault;
  std::uint64_t hits;
};
/// Its thread waits for a `GoOn`. To wait for an answer would hold up the questions of threads
/// whose lock the faults need.
enum class Moment : std::uint8_t { kReadyToReceive, kReadyToSend, kPosting, kAwaitingEvent };

// Reports that have one.

/// Answered when the faults in force have been put on it.
struct Ready {
  Text<64> program;
};
/// One for each method of `VerbsFaults`.
struct Question {
  enum Kind : std::uint8_t { kFailCall, kFailWork, kFlipBit, kHoldCompletion } kind;
  int nic;
  VerbsCall call{};

  /// Its place in `Interest::questions`.
  constexpr std::uint32_t bit() const {
    return 1U << (kind == kFailCall ? 4 + static_cast<int>(call) : static_cast<int>(kind));
  }
};

using Report =
    std::variant<TakesOrders, Counted, Misused, Remarked, LinkHits, Ready, Moment, Question>;

// Orders.

/// What the supervisor now wants to hear of.
struct Interest {
  std::uint32_t questions = 0;
  std::uint32_t moments = 0;

  static constexpr std::uint32_t bit(Moment moment) { return 1U << static_cast<int>(moment); }
  bool operator==(const Interest&) const = default;
};
/// The faults that a `Moment` set off have struck.
struct GoOn {};
/// A `LinkFault` on all that the process sends and receives.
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
/// Answered with its hits.
struct RemoveLinkFault {
  std::uint64_t fault;
};
/// Answered with how many.
struct TearDownQps {
  QpTeardown how;
  std::uint32_t nics;  ///< A bit for each.
};
struct ReleaseCompletions {};
struct SetPortUp {
  std::size_t nic;
  bool up;
  bool silent;
};
struct SetFailed {
  std::size_t nic;
  bool failed;
};
struct ChangeGid {
  std::size_t nic;
  std::uint8_t network;  ///< The first byte of its IPv4 address.
};
/// Answered with how many.
struct OverrunCqs {
  std::size_t nic;
};

using Order = std::variant<Interest, GoOn, AddLinkFault, RemoveLinkFault, TearDownQps,
                           ReleaseCompletions, SetPortUp, SetFailed, ChangeGid, OverrunCqs>;

inline constexpr std::size_t kNetworkByte = 12;

using soft::sameUser;
using soft::SocketName;

// Both block, and are false once the other end has gone.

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
