#include "reports/text/markdown.h"

#include <algorithm>

#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

/// GitHub's parser miscounts a long delimiter, so the text must not need one.
constexpr std::size_t kMaxBacktickRun = 16;

constexpr std::string_view kWordJoiner = "\u2060";

struct EscapedText {
  std::string text;
  std::size_t longest_backtick_run = 0;
};

/// Returns whether `next` would complete a command that GitHub's runner executes from a step's
/// output: "##[" anywhere, or "::" after only white space. The runner may treat any non-ASCII
/// character as white space.
bool beginsWorkflowCommand(std::string_view before, unsigned char next, bool line_has_text) {
  return (next == '[' && before.ends_with("##")) ||
         (next == ':' && before.ends_with(':') && !line_has_text);
}

EscapedText escapeText(std::string_view text, std::size_t limit, bool keep_lines) {
  const std::size_t size = truncateUtf8(text, limit).size();
  EscapedText escaped;
  std::size_t run = 0;
  bool line_has_text = !keep_lines;
  for (const unsigned char c : text.substr(0, size)) {
    run = c == '`' ? run + 1 : 0;
    if (run > kMaxBacktickRun) continue;
    escaped.longest_backtick_run = std::max(escaped.longest_backtick_run, run);
    if (beginsWorkflowCommand(escaped.text, c, line_has_text)) escaped.text += kWordJoiner;
    line_has_text =
        (c > ' ' && c < 0x7F && c != ':') || (line_has_text && (c != '\n' || !keep_lines));
    const bool kept = (c >= ' ' && c != 0x7F) || (keep_lines && (c == '\n' || c == '\t'));
    escaped.text += kept ? static_cast<char>(c) : ' ';
  }
  if (size < text.size()) escaped.text += "…";
  return escaped;
}

}  // namespace

std::string codeSpan(std::string_view text, std::size_t limit) {
  const EscapedText escaped = escapeText(text.empty() ? " " : text, limit, false);
  const std::string delimiter(escaped.longest_backtick_run + 1, '`');
  const char* padding = escaped.longest_backtick_run > 0 ? " " : "";
  return delimiter + padding + escaped.text + padding + delimiter;
}

std::string codeBlock(std::string_view text, std::string_view language, std::size_t limit) {
  const EscapedText escaped = escapeText(text, limit, true);
  const std::string delimiter(std::max<std::size_t>(escaped.longest_backtick_run + 1, 3), '`');
  return delimiter + std::string(language) + "\n" + escaped.text +
         (escaped.text.ends_with('\n') ? "" : "\n") + delimiter + "\n";
}

}  // namespace moonquake::reports
