// From a file as a user saved it to plain text. No message names the file; the caller does.
#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace moonquake::text {

/// Stops soon after `max_bytes`, so that a file of any size is refused quickly.
Status readBytes(const std::string& path, std::size_t max_bytes, std::string& bytes);

/// UTF-8 with LF line ends, plain spaces and no byte-order mark, from UTF-8 or from UTF-16 with its
/// mark.
Status decodeText(std::string_view bytes, std::string& text);

/// Both of those.
Status readTextFile(const std::string& path, std::size_t max_bytes, std::string& text);

}  // namespace moonquake::text
