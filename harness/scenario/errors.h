// What is wrong with one scenario file. Readers add to it and go on, so that a user sees it all.
#pragma once

#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "harness/scenario/load.h"
#include "harness/scenario/position.h"

namespace moonquake::harness {

class Errors {
 public:
  /// Thrown by `add` past the limit, to end the reading.
  struct TooMany {};

  void add(Position position, std::string message);

  /// With repeats.
  std::size_t count() const { return count_; }

  /// In the file's order. An error that aliases repeated appears once.
  std::vector<std::string> lines(const std::string& file,
                                 std::span<const Override> overrides) const;

 private:
  std::set<std::pair<Position, std::string>> errors_;
  std::size_t count_ = 0;
};

}  // namespace moonquake::harness
