// The limits on a YAML file. docs/reference/scenarios.md and docs/reference/settings.md state them.
#pragma once

#include <cstddef>

namespace moonquake::yaml::limits {

inline constexpr std::size_t kFileBytes = 1 << 20;
inline constexpr std::size_t kNesting = 16;
/// The size of the document with its aliases expanded, where each value counts as its text plus 16
/// bytes.
inline constexpr std::size_t kExpandedBytes = 4 << 20;
inline constexpr std::size_t kErrors = 100;

}  // namespace moonquake::yaml::limits
