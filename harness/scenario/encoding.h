// From a file's bytes to the text that the YAML parser is given.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/scenario/errors.h"

namespace moonquake::harness {

/// UTF-8 with LF line ends and plain spaces, from UTF-8 or from UTF-16 with its byte-order mark.
std::optional<std::string> decodeText(std::string_view bytes, Errors& errors);

}  // namespace moonquake::harness
