// What an initiator asks of a target between measurements. Both travel as notifications.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "engine/util/wire.h"
#include "harness/bench/buffer_layout.h"

namespace moonquake::bench {

inline constexpr std::uint32_t kProtocolVersion = 1;

enum class Verb : std::uint8_t { kAllocate, kPaint, kVerify, kReadClock, kRelease };

/// The first three fields stay as they are in every version, so that a refusal finds its way.
struct Question {
  static constexpr const char* kName = "bench-question";

  std::uint32_t version = kProtocolVersion;
  std::uint64_t ticket = 0;
  std::string from{};
  Verb verb{};
  Layout layout{};
  Role role{};
  bool on_gpu = false;

  static auto fields(auto& m) {
    return std::tie(m.version, m.ticket, m.from, m.verb, m.layout, m.role, m.on_gpu);
  }
};

struct Answer {
  static constexpr const char* kName = "bench-answer";

  std::uint64_t ticket = 0;
  std::string error{};
  bool skip = false;        ///< The error is a Skip.
  std::uint64_t value = 0;  ///< An address, or nanoseconds of CPU.

  static auto fields(auto& m) { return std::tie(m.ticket, m.error, m.skip, m.value); }
};

template <typename Message>
Notification wrap(const Message& message) {
  Notification notification{Message::kName, ""};
  wire::Writer(notification.msg).put(message);
  return notification;
}

template <typename Message>
bool unwrap(const Notification& notification, Message& message) {
  return notification.name == Message::kName && wire::decode(notification.msg, message);
}

}  // namespace moonquake::bench
