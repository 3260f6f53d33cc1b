#include "reports/triage/function_symbol.h"

#include <cxxabi.h>

#include <cstdlib>

#include "reports/triage/log_text.h"
#include "reports/triage/regex.h"

namespace moonquake::reports {
namespace {

constexpr std::size_t kMaxSymbolBytes = 200;

const Regex kMangled(R"(^_Z\w{1,1000})");
const Regex kAnonymous(R"(^(?:\(anonymous namespace\)|\{anonymous\}|\(anonymous class\))::)");
const Regex kLambda(R"(^(?:\$_\d|'lambda|\{lambda|<lambda|\(lambda))");
const Regex kOperator(
    R"(^operator(?:\(\)|\[\]| (?:new|delete)(?: ?\[\])?| [\w:]+|<=>|<<=?|>>=?|->\*?|[<>]=?)"
    R"(|[-+*/%^&|~!=,]+))");
const Regex kQualifiers(R"(^(?: (?:const|volatile|&&?))+)");
// This matches a symbol version, an offset, or the suffix of an optimiser's clone.
const Regex kSuffix(R"((?:@|\+0x|\.(?:cold|part|isra|constprop|llvm|lto_priv)\b).*)");

std::string demangled(std::string_view text) {
  const RegexMatch mangled = text.starts_with("_Z") ? kMangled.find(text) : RegexMatch();
  if (!mangled) return std::string(text);
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(std::string(mangled[0]).c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : std::string(text);
}

bool isOpenBracket(char c) { return c == '<' || c == '(' || c == '[' || c == '{'; }
bool isCloseBracket(char c) { return c == '>' || c == ')' || c == ']' || c == '}'; }

/// Removes the bracketed group that begins `text`, with all of its content.
void skipBrackets(std::string_view& text) {
  int depth = 0;
  do {
    if (text.starts_with("->"))
      text.remove_prefix(1);
    else
      depth += static_cast<int>(isOpenBracket(text[0])) - static_cast<int>(isCloseBracket(text[0]));
    text.remove_prefix(1);
  } while (depth > 0 && !text.empty());
}

bool skip(const Regex& pattern, std::string_view& text) {
  const RegexMatch match = pattern.find(text);
  text.remove_prefix(match[0].size());
  return match.found;
}

}  // namespace

std::string_view FunctionSymbol::unqualifiedName() const {
  const std::size_t colons = name.rfind("::");
  return std::string_view(name).substr(colons == std::string::npos ? 0 : colons + 2);
}

FunctionSymbol parseSymbol(std::string_view text) {
  const std::string whole = demangled(trimmed(text));
  std::string_view rest = whole;
  FunctionSymbol symbol;
  std::string& name = symbol.name;
  while (!rest.empty() && name.size() < kMaxSymbolBytes) {
    const char c = rest[0];
    const bool begins_part = name.empty() || name.back() == ':';
    const bool unusual = begins_part && (isOpenBracket(c) || c == '$' || c == '\'');
    if (unusual && skip(kAnonymous, rest)) {
      symbol.is_local = true;
    } else if (unusual && kLambda.foundIn(rest)) {
      name += "lambda";
      symbol.is_lambda = true;
      break;
    } else if (const RegexMatch op =
                   begins_part && c == 'o' ? kOperator.find(rest) : RegexMatch()) {
      name += op[0];
      rest.remove_prefix(op[0].size());
      if (rest.starts_with(" <")) rest.remove_prefix(1);
    } else if (isOpenBracket(c)) {
      skipBrackets(rest);
      if (c != '(' || name.ends_with("decltype")) continue;
      // Only a lambda or a class that is local to the function can follow its parameters.
      skip(kQualifiers, rest);
      if (!rest.starts_with("::")) break;
      symbol.is_local = true;
    } else if (c == ' ') {
      rest.remove_prefix(1);
      if (rest.starts_with('[') ||
          (rest.starts_with('(') && !kAnonymous.foundIn(rest) && name != "decltype")) {
        break;
      }
      // The text so far was a return type.
      if (name != "decltype" || !rest.starts_with('(')) symbol = {};
    } else {
      if (!name.empty() || (c != '*' && c != '&' && c != '?')) name += c;
      rest.remove_prefix(1);
    }
  }
  name = kSuffix.replace(cleanText(name), "");
  symbol.is_lambda = symbol.is_lambda || name == "operator()";
  return symbol;
}

}  // namespace moonquake::reports
