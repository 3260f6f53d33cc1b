#include "reports/text/markdown.h"

#include <algorithm>

#include "reports/text/utf8.h"

namespace moonquake::reports {
namespace {

/// GitHub's parser loses count of a long delimiter, so no text may call for one.
constexpr std::size_t kLongestBacktickRun = 16;

constexpr std::string_view kWordJoiner = "\u2060";

struct Tamed {
  std::string text;
  std::size_t backticks = 0;  ///< Its longest run of them.
};

/// Whether `next` would complete what GitHub's runner obeys in a step's output: "##[" anywhere,
/// or "::" after nothing but space. Any character outside ASCII may be a space to it.
bool beginsWorkflowCommand(std::string_view before, unsigned char next, bool line_has_text) {
  return (next == '[' && before.ends_with("##")) ||
         (next == ':' && before.ends_with(':') && !line_has_text);
}

Tamed tame(std::string_view text, std::size_t limit, bool keep_lines) {
  const std::size_t size = clipped(text, limit).size();
  Tamed tamed;
  std::size_t run = 0;
  bool line_has_text = !keep_lines;
  for (const unsigned char c : text.substr(0, size)) {
    run = c == '`' ? run + 1 : 0;
    if (run > kLongestBacktickRun) continue;
    tamed.backticks = std::max(tamed.backticks, run);
    if (beginsWorkflowCommand(tamed.text, c, line_has_text)) tamed.text += kWordJoiner;
    line_has_text =
        (c > ' ' && c < 0x7F && c != ':') || (line_has_text && (c != '\n' || !keep_lines));
    const bool kept = (c >= ' ' && c != 0x7F) || (keep_lines && (c == '\n' || c == '\t'));
    tamed.text += kept ? static_cast<char>(c) : ' ';
  }
  if (size < text.size()) tamed.text += "…";
  return tamed;
}

}  // namespace

std::string code(std::string_view text, std::size_t limit) {
  const Tamed tamed = tame(text.empty() ? " " : text, limit, false);
  const std::string delimiter(tamed.backticks + 1, '`');
  const char* padding = tamed.backticks > 0 ? " " : "";
  return delimiter + padding + tamed.text + padding + delimiter;
}

std::string fence(std::string_view text, std::string_view language, std::size_t limit) {
  const Tamed tamed = tame(text, limit, true);
  const std::string delimiter(std::max<std::size_t>(tamed.backticks + 1, 3), '`');
  return delimiter + std::string(language) + "\n" + tamed.text +
         (tamed.text.ends_with('\n') ? "" : "\n") + delimiter + "\n";
}

}  // namespace moonquake::reports
