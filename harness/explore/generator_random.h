// Draws for the scenario generator. Make each in a statement of its own: the order in which a
// call's arguments are evaluated differs between compilers.
#pragma once

#include <initializer_list>
#include <string_view>

#include "harness/sim/random.h"

namespace moonquake::explore {

class Dice : public sim::Random {
 public:
  using Random::Random;

  bool percent(std::uint64_t share) { return below(100) < share; }

  template <typename Range>
  auto among(const Range& values) {
    return *(std::begin(values) + below(std::size(values)));
  }
  /// Repeat a value to make it likelier.
  template <typename T>
  T oneOf(std::initializer_list<T> values) {
    return among(values);
  }
  std::string_view word(std::initializer_list<std::string_view> words) { return among(words); }
};

}  // namespace moonquake::explore
