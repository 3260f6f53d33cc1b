#pragma once

#include "harness/scenario/value.h"
#include "harness/sim/random.h"

namespace moonquake::harness {

using sim::Random;

/// Returns a random value from the range, including both ends.
template <typename T>
T draw(Random& random, ValueRange<T> range) {
  return random.between(range.low, range.high);
}

}  // namespace moonquake::harness
