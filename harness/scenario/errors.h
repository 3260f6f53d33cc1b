// What is wrong with one scenario file. Readers add to it and go on, so that a user sees it all.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "harness/scenario/load.h"
#include "harness/scenario/position.h"

namespace moonquake::harness {

class Errors {
 public:
  void add(Position position, std::string message) {
    errors_.emplace_back(position, std::move(message));
  }

  std::size_t count() const { return errors_.size(); }

  /// In the file's order. An error that aliases repeated appears once.
  std::vector<std::string> lines(const std::string& file,
                                 std::span<const Override> overrides) const;

 private:
  std::vector<std::pair<Position, std::string>> errors_;
};

}  // namespace moonquake::harness
