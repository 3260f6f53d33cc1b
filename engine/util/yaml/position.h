#pragma once

#include <compare>

namespace moonquake::yaml {

/// A place in a file, counted from 1. Line 0 is outside the file: the column then numbers what
/// gave the value, or is 0 too.
struct Position {
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

}  // namespace moonquake::yaml
