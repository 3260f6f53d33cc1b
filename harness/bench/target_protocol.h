// The requests that an initiator sends to a benchmark's target between measurements, and the
// replies. Both travel as notifications.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "engine/util/wire.h"
#include "harness/bench/buffer_layout.h"

namespace moonquake::bench {

inline constexpr std::uint32_t kProtocolVersion = 1;

enum class TargetOp : std::uint8_t {
  kAllocate,
  kFillPattern,
  kVerifyPattern,
  kReadCpuTime,
  kRelease
};

/// The first three fields must be the same in every version, so that the target can reply to a
/// request whose version it does not speak.
struct TargetRequest {
  static constexpr const char* kName = "bench-question";

  std::uint32_t version = kProtocolVersion;
  std::uint64_t request_id = 0;
  std::string from{};
  TargetOp op{};
  BufferLayout layout{};
  BufferRole role{};
  bool on_gpu = false;

  static auto fields(auto& m) {
    return std::tie(m.version, m.request_id, m.from, m.op, m.layout, m.role, m.on_gpu);
  }
};

struct TargetReply {
  static constexpr const char* kName = "bench-answer";

  std::uint64_t request_id = 0;
  std::string error{};
  bool skip = false;        ///< The error is a CaseSkipped.
  std::uint64_t value = 0;  ///< An address for kAllocate, or nanoseconds for kReadCpuTime.

  static auto fields(auto& m) { return std::tie(m.request_id, m.error, m.skip, m.value); }
};

template <typename Message>
Notification toNotification(const Message& message) {
  Notification notification{Message::kName, ""};
  wire::Writer(notification.msg).put(message);
  return notification;
}

template <typename Message>
bool fromNotification(const Notification& notification, Message& message) {
  return notification.name == Message::kName && wire::decode(notification.msg, message);
}

}  // namespace moonquake::bench
