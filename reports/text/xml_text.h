#pragma once

#include <string>
#include <string_view>

namespace moonquake::reports {

/// UTF-8 of the characters that XML 1.0 allows, which no escape can add to. A control character
/// becomes its picture (␛), and any other byte that does not fit becomes U+FFFD.
std::string xmlText(std::string_view bytes);

}  // namespace moonquake::reports
