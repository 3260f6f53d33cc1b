#pragma once

namespace moonquake::harness {

/// A place in a scenario's file, counted from 1. Line 0 is no place: the value came from `--set`,
/// or the scenario from a program.
struct Position {
  int line = 0;
  int column = 0;

  bool operator==(const Position&) const = default;
};

}  // namespace moonquake::harness
