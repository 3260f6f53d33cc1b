#include "harness/sim/named_random.h"

#include <xxhash.h>

namespace moonquake::sim {

Random namedRandom(std::uint64_t seed, std::string_view name) {
  return Random(XXH64(name.data(), name.size(), seed));
}

}  // namespace moonquake::sim
