// Text of any origin as that text in Markdown: no link, mention, HTML or workflow command.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// A code span on one line, of at most `limit` bytes of the text. Not for a table's cell, nor for
/// the start of a line.
std::string code(std::string_view text, std::size_t limit = 200);

/// A fenced block with its final newline, for the start of a line outside any list.
std::string fence(std::string_view text, std::string_view language, std::size_t limit);

}  // namespace moonquake::reports
