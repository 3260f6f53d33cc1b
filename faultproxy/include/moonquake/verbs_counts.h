#pragma once

#include <cstddef>

namespace moonquake {

/// The numbers of verbs objects that have been created and not yet destroyed.
struct VerbsCounts {
  std::size_t contexts = 0;
  std::size_t pds = 0;
  std::size_t mrs = 0;
  std::size_t cqs = 0;
  std::size_t qps = 0;

  bool operator==(const VerbsCounts&) const = default;
};

}  // namespace moonquake
