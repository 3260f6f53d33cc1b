// The events that an engine reports to its observer, for logs, metrics and fault triggers.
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
  kSessionOpened,   ///< The peer accepted our control connection.
  kSessionClosed,   ///< Our control connection to the peer closed, along with its data connections.
  kConnectStarted,  ///< An initiator started to set up a data connection.
  kHandshakeSent,   ///< The initiator sent a data connection's handshake.
  kHandshakeReceived,  ///< The target received that handshake.
  kConnected,          ///< The initiator received the target's reply.
  kConnectionClosed,   ///< The initiator abandoned a data connection.
  kFenceSent,          ///< The initiator asked the target to close an abandoned connection.
  kFenceConfirmed,
  kTaskSubmitted,  ///< The first slice of an attempt was posted.
  kTaskFailed,     ///< A task ended with any status other than COMPLETED.
  kFailover,       ///< Work moved off `transport`, or off the rail on `nic` if that is not -1.
  kRailDown,
  kRailUp,
  kNotificationSent,
  kMessageRejected,  ///< A connection was closed for violating the protocol.
};

/// One event. Fields that do not apply keep their defaults. The string views are valid only during
/// the call to the observer.
struct Event {
  EventType type{};
  TimePoint time{};
  std::string_view peer{};  ///< The other engine's segment name.
  TransportType transport = UNSPEC;
  int nic = -1;  ///< The local NIC's index.
  BatchID batch = 0;
  std::size_t task = 0;
  FailureReason reason = FailureReason::kNone;
  std::string_view detail{};  ///< Human-readable text, whose wording may change.
};

/// Receives an engine's events. It is called on any thread, possibly under the engine's locks, so
/// it must return quickly. It must not call the engine, its Env or its Verbs, except to post to an
/// executor.
using Observer = std::function<void(const Event&)>;

/// Returns the type's name, such as "handshake_sent".
std::string_view toString(EventType type);
/// Formats the event on one line, without its time.
std::string toString(const Event& event);
std::vector<EventType> eventTypes();

}  // namespace moonquake
