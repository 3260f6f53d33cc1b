// Reads text files in whatever form a user saved them. No error message names the file; the caller
// adds that.
#pragma once

#include <moonquake/status.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace moonquake::text {

/// Reads a whole file. It stops soon after `max_bytes`, so a file of any size is rejected quickly.
Status readBytes(const std::string& path, std::size_t max_bytes, std::string& bytes);

/// Converts UTF-8, or UTF-16 with a byte-order mark, to UTF-8 with LF line endings, plain spaces
/// and no byte-order mark.
Status decodeText(std::string_view bytes, std::string& text);

/// Combines `readBytes` and `decodeText`.
Status readTextFile(const std::string& path, std::size_t max_bytes, std::string& text);

}  // namespace moonquake::text
