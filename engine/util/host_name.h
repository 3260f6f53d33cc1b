// Classifies host names and numeric addresses by their text alone, without any DNS lookup.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace moonquake {

bool isLoopback(const std::string& host);
/// Returns whether the host is one of the many spellings of "every interface".
bool isWildcard(const std::string& host);
/// Returns the canonical spelling of a numeric address, or nullopt if the host is not numeric.
std::optional<std::string> canonicalAddress(const std::string& host);
/// Returns whether the host is at most 253 printable ASCII characters, with no space. Peers accept
/// no other host in a segment name, and the resolver would stop at a zero byte.
bool isPlainHost(std::string_view host);

}  // namespace moonquake
