// Bytes as text that a URL, a header or JSON can carry.
#pragma once

#include <optional>
#include <string>

namespace moonquake::store {

std::string percentEncoded(const std::string& text);
std::string toBase64(const std::string& bytes);
std::optional<std::string> fromBase64(const std::string& text);

}  // namespace moonquake::store
