#include "reports/triage/function_symbol.h"

#include <cxxabi.h>

#include <cstdlib>

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kLongestName = 200;

const Pattern kMangled(R"(^_Z\w{1,1000})");
const Pattern kAnonymous(R"(^(?:\(anonymous namespace\)|\{anonymous\}|\(anonymous class\))::)");
const Pattern kLambda(R"(^(?:\$_\d|'lambda|\{lambda|<lambda|\(lambda))");
const Pattern kOperator(
    R"(^operator(?:\(\)|\[\]| (?:new|delete)(?: ?\[\])?| [\w:]+|<=>|<<=?|>>=?|->\*?|[<>]=?)"
    R"(|[-+*/%^&|~!=,]+))");
const Pattern kQualifiers(R"(^(?: (?:const|volatile|&&?))+)");
// A version, an offset, or the name of an optimiser's copy.
const Pattern kSuffix(R"((?:@|\+0x|\.(?:cold|part|isra|constprop|llvm|lto_priv)\b).*)");

std::string demangled(std::string_view text) {
  const Match mangled = text.starts_with("_Z") ? kMangled.find(text) : Match();
  if (!mangled) return std::string(text);
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(std::string(mangled[0]).c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : std::string(text);
}

bool opens(char c) { return c == '<' || c == '(' || c == '[' || c == '{'; }
bool closes(char c) { return c == '>' || c == ')' || c == ']' || c == '}'; }

/// Removes the brackets that begin `text`, with all that they hold.
void skipBrackets(std::string_view& text) {
  int depth = 0;
  do {
    if (text.starts_with("->"))
      text.remove_prefix(1);
    else
      depth += static_cast<int>(opens(text[0])) - static_cast<int>(closes(text[0]));
    text.remove_prefix(1);
  } while (depth > 0 && !text.empty());
}

bool skip(const Pattern& pattern, std::string_view& text) {
  const Match match = pattern.find(text);
  text.remove_prefix(match[0].size());
  return match.found;
}

}  // namespace

std::string_view Symbol::lastPart() const {
  const std::size_t colons = name.rfind("::");
  return std::string_view(name).substr(colons == std::string::npos ? 0 : colons + 2);
}

Symbol parseSymbol(std::string_view text) {
  const std::string whole = demangled(trimmed(text));
  std::string_view rest = whole;
  Symbol symbol;
  std::string& name = symbol.name;
  while (!rest.empty() && name.size() < kLongestName) {
    const char c = rest[0];
    const bool begins_part = name.empty() || name.back() == ':';
    const bool unusual = begins_part && (opens(c) || c == '$' || c == '\'');
    if (unusual && skip(kAnonymous, rest)) {
      symbol.local = true;
    } else if (unusual && kLambda.in(rest)) {
      name += "lambda";
      symbol.lambda = true;
      break;
    } else if (const Match op = begins_part && c == 'o' ? kOperator.find(rest) : Match()) {
      name += op[0];
      rest.remove_prefix(op[0].size());
      if (rest.starts_with(" <")) rest.remove_prefix(1);
    } else if (opens(c)) {
      skipBrackets(rest);
      if (c != '(' || name.ends_with("decltype")) continue;
      // Only a lambda or a class that is local to the function can follow its parameters.
      skip(kQualifiers, rest);
      if (!rest.starts_with("::")) break;
      symbol.local = true;
    } else if (c == ' ') {
      rest.remove_prefix(1);
      if (rest.starts_with('[') ||
          (rest.starts_with('(') && !kAnonymous.in(rest) && name != "decltype")) {
        break;
      }
      if (name != "decltype" || !rest.starts_with('(')) symbol = {};  // That was a return type.
    } else {
      if (!name.empty() || (c != '*' && c != '&' && c != '?')) name += c;
      rest.remove_prefix(1);
    }
  }
  name = kSuffix.replace(cleaned(name), "");
  symbol.lambda = symbol.lambda || name == "operator()";
  return symbol;
}

}  // namespace moonquake::reports
