// A scenario as a YAML tree that is being written or cut. What runs is always its printed text, so
// whatever is found can be saved as a file and run again.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/document.h"

namespace moonquake::explore {

using Draft = yaml::Item;

Draft textOf(std::string_view text);
Draft listOf(std::vector<Draft> entries);

/// Makes `map` a map, and replaces or appends the key. The reference lasts until `map` next
/// changes.
Draft& put(Draft& map, std::string_view key, Draft value);
Draft& put(Draft& map, std::string_view key, std::string_view text);
/// To the list under that key, which is made if need be. A lone item becomes the list's first.
Draft& append(Draft& map, std::string_view key, Draft entry);
void erase(Draft& map, std::string_view key);

/// With a stand-in for each `auth_token`. Those that were equal stay equal, which is all that a run
/// depends on.
Draft withoutTokens(Draft scenario);

/// A line for each top-level key, node, flow and fault.
std::string print(const Draft& scenario);

}  // namespace moonquake::explore
