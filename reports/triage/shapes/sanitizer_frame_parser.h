// Parses the stack frames that all sanitizers print, such as "#3 0x55d7 in shop::wrap(int)
// /src/shop.cpp:61:39".
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// Follows the stacks of one report. If two processes write at once with no prefix, only the
/// frames' numbers and addresses distinguish their reports.
class SanitizerFrameParser {
 public:
  /// ThreadSanitizer's runtime prints no address with a frame, and the others always do.
  enum class AddressPresence : std::uint8_t { kAlways, kNever, kEither };
  explicit SanitizerFrameParser(AddressPresence addresses) : addresses_(addresses) {}

  /// Call this after a heading that a stack will follow.
  void expectStack() { next_frame_ = 0; }
  bool awaitsStack() const { return next_frame_ == 0; }
  /// Remembers the instruction address in `line`, if it has one such as "pc 0x55d7".
  void notePc(std::string_view line);

  /// Returns true if `line` is the next frame. The frame is then added to `stack`, unless that is
  /// null.
  bool parseFrame(std::string_view line, StackTrace* stack);
  /// Returns true if `line` is the next frame, and its address is near one that this report has
  /// shown.
  bool recognises(std::string_view line) const;

 private:
  void noteAddress(std::string_view address);

  AddressPresence addresses_;
  std::optional<std::uint64_t> next_frame_;
  std::vector<std::uint64_t> regions_;
};

}  // namespace moonquake::reports
