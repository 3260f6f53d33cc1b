// Embeds untrusted text in Markdown, so that it cannot become a link, a mention, HTML or a GitHub
// workflow command.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace moonquake::reports {

/// Returns a one-line code span with at most `limit` bytes of the text. Do not use it in a table
/// cell or at the start of a line.
std::string codeSpan(std::string_view text, std::size_t limit = 200);

/// Returns a fenced code block with its final newline. It must start a line, outside any list.
std::string codeBlock(std::string_view text, std::string_view language, std::size_t limit);

}  // namespace moonquake::reports
