#pragma once

#include "engine/util/random.h"
#include "harness/scenario/value.h"

namespace moonquake::harness {

/// Returns a random value from the range, including both ends.
template <typename T>
T draw(Random& random, ValueRange<T> range) {
  return random.between(range.low, range.high);
}

}  // namespace moonquake::harness
