#pragma once

#include <compare>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace moonquake::yaml {

/// A line and column in a file, counted from 1. Line 0 means outside the file: the column then
/// numbers the external source of the value, or is also 0 if there is none.
struct Position {
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

/// The errors in one file. Readers add to it and continue, so that a user sees all of them at once.
class ErrorList {
 public:
  /// Runs `read`, and returns the errors that it added, in file order and formatted as
  /// "flap.yaml:14:10: ...". An error that aliases repeated appears once. `external_sources` names
  /// the sources of values from outside the file.
  static std::vector<std::string> collect(const std::string& file,
                                          const std::function<void(ErrorList&)>& read,
                                          std::span<const std::string> external_sources = {});

  /// Adds an error. Past the limit, it aborts the reading with an exception that `collect` catches.
  void add(Position position, std::string message);

  /// Returns the number of errors added, including duplicates.
  std::size_t count() const { return count_; }

 private:
  struct LimitReached {};

  std::set<std::pair<Position, std::string>> errors_;
  std::size_t count_ = 0;
};

}  // namespace moonquake::yaml
