// What the text of a host says by itself. Nothing here asks a resolver.
#pragma once

#include <string>

namespace moonquake {

bool isLoopback(const std::string& host);
/// Whether it is one of the many spellings of "every interface".
bool isWildcard(const std::string& host);

}  // namespace moonquake
