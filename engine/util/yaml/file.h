// From a file as a user saved it to its document.
#pragma once

#include <moonquake/status.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/util/yaml/document.h"

namespace moonquake::yaml {

/// Refuses a file that is past the limit. An error names the file.
Status readFile(const std::string& path, std::string& bytes);

/// Gives nothing if the bytes are not one YAML document within the limits.
std::optional<Item> parseFile(std::string_view bytes, Errors& errors);

/// False if `root` has a `version` above `newest`. Its other errors would then only mislead.
bool checkVersion(const Item& root, std::uint64_t newest, Errors& errors);

}  // namespace moonquake::yaml
