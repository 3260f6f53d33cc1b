// The names of the public enums, and the one-line forms of reports and events.
#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <moonquake/events.h>
#include <moonquake/types.h>

#include <array>

#include "engine/util/transport_types.h"

namespace moonquake {
namespace {

constexpr auto kStatusNames = std::to_array<std::string_view>(
    {"INITIAL", "PENDING", "INVALID", "CANCELED", "COMPLETED", "TIMEOUT", "FAILED"});

constexpr auto kReasonNames = std::to_array<std::string_view>(
    {"none", "timeout", "canceled", "stale", "fenced", "peer_down", "unreachable", "out_of_range",
     "denied", "unregistered", "no_transport", "refused", "transport", "corrupt"});
static_assert(kReasonNames.size() == static_cast<std::size_t>(FailureReason::kCorrupt) + 1);

constexpr auto kEventNames = std::to_array<std::string_view>(
    {"segment_opened", "session_opened", "session_closed", "connect_started", "handshake_sent",
     "handshake_received", "connected", "connection_closed", "fence_sent", "fence_confirmed",
     "task_submitted", "task_failed", "failover", "rail_down", "rail_up", "notification_sent",
     "message_rejected"});
static_assert(kEventNames.size() == static_cast<std::size_t>(EventType::kMessageRejected) + 1);

template <typename Names, typename Enum>
std::string_view enumName(const Names& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "none";
}

template <typename Enum>
std::vector<Enum> valuesBetween(std::size_t first, std::size_t end) {
  std::vector<Enum> values;
  for (std::size_t i = first; i < end; ++i) values.push_back(static_cast<Enum>(i));
  return values;
}

}  // namespace

std::string_view toString(TransportType type) { return enumName(kTransportNames, type); }
std::string_view toString(TransferStatusEnum status) { return enumName(kStatusNames, status); }
std::string_view toString(FailureReason reason) { return enumName(kReasonNames, reason); }
std::string_view toString(EventType type) { return enumName(kEventNames, type); }

std::optional<TransportType> parseTransportType(std::string_view name) {
  for (const auto type : valuesBetween<TransportType>(0, kTransportNames.size())) {
    if (toString(type) == name) return type;
  }
  return std::nullopt;
}

std::vector<FailureReason> failureReasons() {
  return valuesBetween<FailureReason>(1, kReasonNames.size());
}

std::vector<EventType> eventTypes() { return valuesBetween<EventType>(0, kEventNames.size()); }

std::string toString(const TaskReport& report) {
  std::string text(toString(report.reason));
  if (!report.detail.empty()) text += fmt::format(": {}", report.detail);
  text += fmt::format(" (peer {}", report.peer);
  if (report.transport != UNSPEC) text += fmt::format(", over {}", toString(report.transport));
  if (report.nic >= 0) text += fmt::format(", nic {}", report.nic);
  if (report.completion_status != 0) {
    const auto status = static_cast<ibv_wc_status>(report.completion_status);
    text += fmt::format(", {}", ibv_wc_status_str(status));
  }
  if (report.failovers > 0) text += fmt::format(", failovers {}", report.failovers);
  return text + ")";
}

std::string toString(const Event& event) {
  std::string text(toString(event.type));
  if (!event.peer.empty()) text += fmt::format(" peer={}", event.peer);
  if (event.transport != UNSPEC) text += fmt::format(" transport={}", toString(event.transport));
  if (event.nic >= 0) text += fmt::format(" nic={}", event.nic);
  if (event.batch != 0) text += fmt::format(" batch={} task={}", event.batch, event.task);
  if (event.reason != FailureReason::kNone) {
    text += fmt::format(" reason={}", toString(event.reason));
  }
  if (!event.detail.empty()) text += fmt::format(": {}", event.detail);
  return text;
}

}  // namespace moonquake
