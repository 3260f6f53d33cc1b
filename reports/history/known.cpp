#include "reports/history/known.h"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>

namespace moonquake::reports {
namespace {

constexpr std::size_t kMostBytes = 1 << 20;
constexpr std::size_t kLongestLink = 500;

std::string readFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string text(kMostBytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw HistoryError(path + ": cannot be read: " + std::strerror(errno));
  }
  if (text.size() > kMostBytes) throw HistoryError(path + ": is larger than the limit of 1 MiB");
  return text;
}

/// YAML's line ends and spaces, for those of old editors and of web pages.
std::string plain(std::string_view text) {
  // yaml-cpp decodes UTF-16 itself, and these would be halves of characters.
  if (text.find('\0') != std::string_view::npos) return std::string(text);
  std::string result;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("\u00a0")) {
      text.remove_prefix(1);
      result += ' ';
    } else if (!text.starts_with("\r\n")) {
      result += text.front() == '\r' ? '\n' : text.front();
    }
  }
  return result;
}

std::string dateOf(std::time_t time) { return fmt::format("{:%F}", fmt::gmtime(time)); }

bool isDate(const std::string& text) {
  std::tm fields{};
  return text.size() == 10 && strptime(text.c_str(), "%F", &fields) != nullptr &&
         dateOf(timegm(&fields)) == text;
}

bool isSignature(const std::string& text) {
  constexpr std::size_t kDigits = 16;
  const std::size_t dash = text.find_first_not_of("0123456789", 1);
  return text.starts_with('v') && dash != std::string::npos && text[dash] == '-' &&
         text.size() == dash + 1 + kDigits &&
         text.find_first_not_of("0123456789abcdef", dash + 1) == std::string::npos;
}

/// Whether it can stand between Markdown's < and >.
bool isLink(const std::string& text) {
  return (text.starts_with("https://") || text.starts_with("http://")) &&
         text.size() <= kLongestLink && std::ranges::none_of(text, [](unsigned char c) {
           return c <= ' ' || c == 0x7F || c == '<' || c == '>' || c == '`';
         });
}

[[noreturn]] void refuse(const YAML::Node& node, const std::string& message) {
  throw YAML::Exception(node.Mark(), message);
}

void checkKeys(const YAML::Node& map, std::set<std::string> keys, std::string_view names) {
  if (!map.IsMap()) refuse(map, fmt::format("expected the keys {}", names));
  for (const auto& entry : map) {
    if (keys.erase(entry.first.Scalar()) == 0) {
      refuse(entry.first, fmt::format("unknown or repeated key \"{:.40}\"; the keys are {}",
                                      entry.first.Scalar(), names));
    }
  }
}

std::string field(const YAML::Node& map, const char* key, bool (*valid)(const std::string&),
                  std::string_view form) {
  const YAML::Node value = map[key];
  if (!value || !value.IsScalar())
    refuse(map, fmt::format("\"{}\" is missing; it is {}", key, form));
  if (!valid(value.Scalar())) refuse(value, fmt::format("\"{}\" must be {}", key, form));
  return value.Scalar();
}

KnownFailure readEntry(const YAML::Node& entry, const std::string& today) {
  checkKeys(entry, {"signature", "link", "expires", "note"}, "signature, link, expires and note");
  KnownFailure known{
      .signature =
          field(entry, "signature", isSignature, "as triage prints it, like v1-0123456789abcdef"),
      .link = field(entry, "link", isLink, "an http or https address, with no space"),
      .expires = field(entry, "expires", isDate, "a date, like 2027-01-31")};
  if (const YAML::Node note = entry["note"]) {
    if (!note.IsScalar() && !note.IsNull()) refuse(note, "\"note\" must be text; put it in quotes");
    known.note = note.Scalar();
  }
  known.expired = known.expires < today;
  return known;
}

std::vector<KnownFailure> readDocument(const YAML::Node& root, const std::string& today) {
  if (!root.IsMap()) refuse(root, "expected the keys version and failures");
  field(
      root, "version", [](const std::string& text) { return text == "1"; },
      "1, the version that this release reads");
  checkKeys(root, {"version", "failures"}, "version and failures");
  const YAML::Node list = root["failures"];
  if (!list || list.IsNull()) return {};
  if (!list.IsSequence()) refuse(list, "\"failures\" must be a list");

  std::vector<KnownFailure> failures;
  std::set<std::string> signatures;
  for (const YAML::Node& entry : list) {
    failures.push_back(readEntry(entry, today));
    const std::string& signature = failures.back().signature;
    if (!signatures.insert(signature).second) refuse(entry, signature + " is listed twice");
  }
  return failures;
}

/// The parser's own words, unless the line shows a common slip.
std::string explain(const YAML::Exception& error, std::string_view text) {
  for (int line = 0; line < error.mark.line; ++line) text.remove_prefix(text.find('\n') + 1);
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  if (text.starts_with('\t')) return "YAML is indented with spaces, not tabs";
  return text.starts_with("```") ? "remove this Markdown fence" : error.msg;
}

}  // namespace

std::vector<KnownFailure> readKnownFailures(const std::string& path, std::time_t now) {
  const std::string text = plain(readFile(path));
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(text);
    for (std::size_t i = 1; i < documents.size(); ++i) {
      if (!documents[i].IsNull()) refuse(documents[i], "a second document begins; keep one list");
    }
    return readDocument(documents.empty() ? YAML::Node() : documents.front(), dateOf(now));
  } catch (const YAML::Exception& error) {
    throw HistoryError(
        fmt::format("{}:{}: {}", path, std::max(error.mark.line, 0) + 1, explain(error, text)));
  }
}

void markKnown(Assessment& assessment, std::span<const KnownFailure> known) {
  std::map<std::string_view, const KnownFailure*> entries;
  for (const KnownFailure& entry : known) entries[entry.signature] = &entry;
  for (Standing& standing : assessment.failures) {
    const auto entry = entries.find(standing.failure.signature);
    if (entry != entries.end()) standing.known = *entry->second;
  }
}

}  // namespace moonquake::reports
