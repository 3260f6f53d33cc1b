// The frames that all sanitizers print: "#3 0x55d7 in shop::wrap(int) /src/shop.cpp:61:39".
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "reports/triage/stack_trace.h"

namespace moonquake::reports {

/// Follows one report's stacks. Where two processes write at once with no prefix, the frames'
/// numbers and addresses are all that tells their reports apart.
class NumberedFrames {
 public:
  /// ThreadSanitizer's runtime prints no address with a frame, and the others always do.
  enum class Addresses : std::uint8_t { kAlways, kNever, kEither };
  explicit NumberedFrames(Addresses addresses) : addresses_(addresses) {}

  /// A heading has promised a stack.
  void expectStack() { next_ = 0; }
  bool awaitsStack() const { return next_ == 0; }
  /// `line` may name the address of an instruction, as "pc 0x55d7".
  void notePc(std::string_view line);

  /// True if `line` is the next frame, which then goes into `stack` unless that is null.
  bool take(std::string_view line, Stack* stack);
  /// True if `line` is the next frame, and lies near an address that this report has shown.
  bool recognises(std::string_view line) const;

 private:
  void note(std::string_view address);

  Addresses addresses_;
  std::optional<std::uint64_t> next_;
  std::vector<std::uint64_t> regions_;
};

}  // namespace moonquake::reports
