#pragma once

#include <compare>

namespace moonquake::harness {

/// A place in a scenario's file, counted from 1. Line 0 is outside the file: the column then
/// numbers the override that gave the value, or is 0 too.
struct Position {
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

}  // namespace moonquake::harness
