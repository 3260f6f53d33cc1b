// What is wrong with one file. Readers add to it and go on, so that a user sees it all.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/util/yaml/position.h"

namespace moonquake::yaml {

class Errors {
 public:
  /// Runs `read`, and gives what it found wrong in the file's order, as "flap.yaml:14:10: ...". An
  /// error that aliases repeated appears once. `outside` names the places outside the file.
  static std::vector<std::string> gather(const std::string& file,
                                         const std::function<void(Errors&)>& read,
                                         std::span<const std::string> outside = {});

  /// Past the limit, ends the reading with an exception that `gather` catches.
  void add(Position position, std::string message);

  /// With repeats.
  std::size_t count() const { return count_; }

 private:
  struct TooMany {};

  std::set<std::pair<Position, std::string>> errors_;
  std::size_t count_ = 0;
};

}  // namespace moonquake::yaml
