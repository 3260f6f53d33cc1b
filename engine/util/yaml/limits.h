// The most that a YAML file may hold. docs/scenarios.md and docs/configuration.md state these.
#pragma once

#include <cstddef>

namespace moonquake::yaml::limits {

inline constexpr std::size_t kFileBytes = 1 << 20;
inline constexpr std::size_t kNesting = 16;
/// Of the document with its aliases written out, where each value counts as its text plus 16.
inline constexpr std::size_t kExpandedBytes = 4 << 20;
inline constexpr std::size_t kErrors = 100;

}  // namespace moonquake::yaml::limits
