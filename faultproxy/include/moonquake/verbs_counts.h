#pragma once

#include <cstddef>

namespace moonquake {

/// Verbs objects that have been made, and not yet released.
struct VerbsCounts {
  std::size_t contexts = 0;
  std::size_t pds = 0;
  std::size_t mrs = 0;
  std::size_t cqs = 0;
  std::size_t qps = 0;

  bool operator==(const VerbsCounts&) const = default;
};

}  // namespace moonquake
