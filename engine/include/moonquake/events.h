// What an engine tells its observer, for logs, metrics and fault triggers.
#pragma once

#include <moonquake/env.h>
#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake {

/// Later releases add values at the end.
enum class EventType : std::uint8_t {
  kSegmentOpened,
  kSessionOpened,      ///< The peer accepted our control connection.
  kSessionClosed,      ///< Our control connection to the peer ended, and its data connections too.
  kConnectStarted,     ///< An initiator begins to set up a data connection.
  kHandshakeSent,      ///< By the initiator of a data connection.
  kHandshakeReceived,  ///< By its target.
  kConnected,          ///< The initiator has the target's answer.
  kConnectionClosed,   ///< The initiator gave a data connection up.
  kFenceSent,          ///< The initiator asks the target to close an abandoned connection.
  kFenceConfirmed,
  kTaskSubmitted,  ///< The first work of an attempt has been posted.
  kTaskFailed,     ///< A task ended in any way but COMPLETED.
  kFailover,       ///< Work moves off `transport`, or off the rail on `nic` if that is not -1.
  kRailDown,
  kRailUp,
  kNotificationSent,
  kMessageRejected,  ///< A connection was closed for breaking the protocol.
};

/// Fields that do not apply keep their defaults. The views last only as long as the call.
struct Event {
  EventType type{};
  TimePoint time{};
  std::string_view peer{};  ///< The other engine's segment name.
  TransportType transport = UNSPEC;
  int nic = -1;  ///< The local NIC's index.
  BatchID batch = 0;
  std::size_t task = 0;
  FailureReason reason = FailureReason::kNone;
  std::string_view detail{};  ///< For people; its wording may change.
};

/// Called on any thread, perhaps under the engine's locks: it must be quick, and must not call the
/// engine, its Env or its Verbs, other than to post to an executor.
using Observer = std::function<void(const Event&)>;

/// Such as "handshake_sent".
std::string_view toString(EventType type);
/// One line, without the time.
std::string toString(const Event& event);
std::vector<EventType> eventTypes();

}  // namespace moonquake
