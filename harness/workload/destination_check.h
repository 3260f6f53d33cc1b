// A look at a task's destination from the process that has just read COMPLETED. In a live run the
// harness hears of that a moment later, and data that was late could have landed by then.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "harness/workload/data_pattern.h"

namespace moonquake::harness {

/// A slot's memory, in which that range should hold the stamp's bytes.
struct Destination {
  Pattern pattern;
  Stamp stamp;
  std::span<const std::byte> memory;
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The first byte that was wrong, and whose it was.
struct Glimpse {
  std::size_t offset = 0;
  std::optional<Stamp> found;
};

inline std::optional<Glimpse> glanceAt(const Destination& at) {
  const std::size_t wrong = at.pattern.mismatch(at.stamp, at.memory, at.begin, at.end);
  if (wrong == at.end) return std::nullopt;
  const auto found = at.pattern.identify(at.memory, wrong);
  return Glimpse{wrong, found == at.stamp ? std::nullopt : found};
}

}  // namespace moonquake::harness
