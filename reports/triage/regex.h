// RE2's regular expressions, over bytes, without its header. Matching takes linear time.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::reports {

/// Group 0 is the whole match. A group that took no part is empty.
struct Match {
  std::array<std::string_view, 8> groups;
  bool found = false;

  explicit operator bool() const { return found; }
  std::string_view operator[](std::size_t group) const { return groups.at(group); }
};

/// Compiled at its first use, so a constant costs nothing in a command that never reads a log.
class Pattern {
 public:
  explicit Pattern(std::string source);
  ~Pattern();

  /// Why it does not compile, or nothing. To use one that does not throws std::logic_error.
  std::string error() const;

  bool in(std::string_view text) const;
  Match find(std::string_view text) const;
  /// Replaces every match. `with` may name groups, as `\1`.
  std::string replace(std::string_view text, std::string_view with) const;

 private:
  struct Compiled;
  const Compiled& compiled() const;

  std::string source_;
  mutable std::once_flag once_;
  mutable std::unique_ptr<Compiled> compiled_;
};

/// Looks for many patterns in one pass.
class PatternSet {
 public:
  explicit PatternSet(const std::vector<std::string_view>& sources);
  ~PatternSet();

  /// The places in `sources` of those that occur, in order.
  std::vector<int> in(std::string_view text) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace moonquake::reports
