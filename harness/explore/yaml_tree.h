// Helpers that build and edit a scenario as a YAML tree, for generating and shrinking. What runs is
// always the tree's printed text, so any failing scenario can be saved as a file and run again.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/document.h"

namespace moonquake::explore {

using YamlTree = yaml::Item;

YamlTree textOf(std::string_view text);
YamlTree listOf(std::vector<YamlTree> entries);

/// Makes `map` a map, and replaces or appends the key. The returned reference is valid until `map`
/// next changes.
YamlTree& put(YamlTree& map, std::string_view key, YamlTree value);
YamlTree& put(YamlTree& map, std::string_view key, std::string_view text);
/// Appends to the list under that key, creating the list if needed. A single item that is already
/// there becomes the list's first entry.
YamlTree& append(YamlTree& map, std::string_view key, YamlTree entry);
void erase(YamlTree& map, std::string_view key);

/// Applies a TokenRedactor to every setting.
YamlTree withoutTokens(YamlTree scenario);

/// Prints one line for each top-level key, node, flow and fault.
std::string print(const YamlTree& scenario);

}  // namespace moonquake::explore
