#pragma once

#include "harness/scenario/value.h"
#include "harness/sim/random.h"

namespace moonquake::harness {

using sim::Random;

template <typename T>
T draw(Random& random, Range<T> range) {
  return random.between(range.low, range.high);
}

}  // namespace moonquake::harness
