// Wraps RE2's regular expressions, over bytes, without exposing its header. Matching takes linear
// time.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::reports {

/// Group 0 is the whole match. A group that did not participate is empty.
struct RegexMatch {
  std::array<std::string_view, 8> groups;
  bool found = false;

  explicit operator bool() const { return found; }
  std::string_view operator[](std::size_t group) const { return groups.at(group); }
};

/// A Regex is compiled at its first use, so a constant costs nothing in a command that never reads
/// a log.
class Regex {
 public:
  explicit Regex(std::string source);
  ~Regex();

  /// Returns the compile error, or an empty string. Using an invalid Regex throws std::logic_error.
  std::string error() const;

  bool foundIn(std::string_view text) const;
  RegexMatch find(std::string_view text) const;
  /// Replaces every match. `replacement` may refer to groups, as in `\1`.
  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Compiled;
  const Compiled& compiled() const;

  std::string source_;
  mutable std::once_flag once_;
  mutable std::unique_ptr<Compiled> compiled_;
};

/// Searches for many regular expressions in one pass.
class RegexSet {
 public:
  explicit RegexSet(const std::vector<std::string_view>& sources);
  ~RegexSet();

  /// Returns the indices in `sources` of the expressions that occur in `text`, in ascending order.
  std::vector<int> matchingIndices(std::string_view text) const;

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace moonquake::reports
