// Builds short strings without allocating, since a trapped call may come from inside malloc.
#pragma once

#include <unistd.h>

#include <array>
#include <charconv>
#include <string_view>

#include "harness/lockstep/scheduler/raw_syscall.h"

namespace moonquake::lockstep {

/// What does not fit is dropped.
template <std::size_t Capacity = 160>
class Text {
 public:
  Text& operator<<(std::string_view text) {
    size_ += text.copy(chars_.data() + size_, Capacity - size_);
    chars_[size_] = '\0';
    return *this;
  }
  Text& operator<<(long number) {
    std::array<char, 24> digits{};
    return *this << std::string_view(digits.data(),
                                     std::to_chars(digits.begin(), digits.end(), number).ptr);
  }

  const char* data() const { return chars_.data(); }
  std::string_view view() const { return {chars_.data(), size_}; }
  void writeTo(int fd) const { raw(SYS_write, fd, data(), size_); }

 private:
  std::array<char, Capacity + 1> chars_{};
  std::size_t size_ = 0;
};

/// Ends this process, for a reason that leaves no way to go on.
[[noreturn]] inline void fatal(std::string_view why) {
  (Text() << "lockstep: " << why << "\n").writeTo(STDERR_FILENO);
  for (;;) raw(SYS_exit_group, 125);
}

}  // namespace moonquake::lockstep
