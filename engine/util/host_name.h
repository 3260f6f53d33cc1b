// What the text of a host says by itself. Nothing here asks a resolver.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace moonquake {

bool isLoopback(const std::string& host);
/// Whether it is one of the many spellings of "every interface".
bool isWildcard(const std::string& host);
/// One spelling for each address. None unless the host is written as numbers.
std::optional<std::string> canonicalAddress(const std::string& host);
/// A peer accepts no other in a name, and the resolver would stop at a zero byte.
bool isPlainHost(std::string_view host);

}  // namespace moonquake
