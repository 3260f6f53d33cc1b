#include "harness/sim/random.h"

#include <xxhash.h>

namespace moonquake::sim {

Random::Random(std::uint64_t seed, std::string_view name)
    : Random(XXH64(name.data(), name.size(), seed)) {}

}  // namespace moonquake::sim
