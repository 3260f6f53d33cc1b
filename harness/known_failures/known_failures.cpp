#include "harness/known_failures/known_failures.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/yaml/file.h"

namespace moonquake::harness {
namespace {

using reports::KnownFailure;
using yaml::ErrorList;
using yaml::Item;

constexpr yaml::FileFormat kFormat{.expected = "expected the keys version, failures"};
constexpr std::size_t kMaxLinkBytes = 500;
constexpr auto kFileKeys = std::to_array<std::string_view>({"version", "failures"});
constexpr auto kEntryKeys =
    std::to_array<std::string_view>({"signature", "link", "expires", "note"});

std::string dateOf(std::time_t time) { return fmt::format("{:%F}", fmt::gmtime(time)); }

bool isVersion(const std::string& text) { return text == std::to_string(kFormat.version); }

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

/// Whether the text is a URL that is safe between Markdown's < and >.
bool isLink(const std::string& text) {
  return (text.starts_with("https://") || text.starts_with("http://")) &&
         text.size() <= kMaxLinkBytes && std::ranges::none_of(text, [](unsigned char c) {
           return c <= ' ' || c == 0x7F || c == '<' || c == '>' || c == '`';
         });
}

/// Reports unknown keys. Returns false if the item is not a map.
bool checkKeys(const Item& map, std::span<const std::string_view> keys, ErrorList& errors) {
  if (!map.isMap()) {
    errors.add(map.position, fmt::format("expected the keys {}", fmt::join(keys, ", ")));
    return false;
  }
  for (const Item& entry : map.children) {
    if (std::ranges::count(keys, entry.key) > 0) continue;
    errors.add(entry.key_position, text::unknownWord("key", entry.key, keys));
  }
  return true;
}

/// Returns the key's value. If that is missing or invalid, adds an error and returns "".
std::string field(const Item& map, std::string_view key, bool (*valid)(const std::string&),
                  std::string_view form, ErrorList& errors) {
  const Item* value = map.find(key);
  if (value == nullptr || value->isNull()) {
    errors.add(map.position, fmt::format("\"{}\" is missing; it is {}", key, form));
  } else if (std::string word(text::trim(value->text)); valid(word)) {
    return word;
  } else {
    const std::string given = value->isText() ? ", not " + text::quote(word) : "";
    errors.add(value->position, fmt::format("\"{}\" must be {}{}", key, form, given));
  }
  return "";
}

KnownFailure readEntry(const Item& entry, const std::string& today, ErrorList& errors) {
  KnownFailure known{
      .signature = field(entry, "signature", isSignature,
                         "as triage prints it, like v1-0123456789abcdef", errors),
      .link = field(entry, "link", isLink, "an http or https address, with no space", errors),
      .expires = field(entry, "expires", isDate, "a date, like 2027-01-31", errors)};
  if (const Item* note = entry.find("note"); note != nullptr && !note->isNull()) {
    known.note = yaml::readText(*note, "note", errors).value_or("");
  }
  known.expired = known.expires < today;
  return known;
}

std::vector<KnownFailure> readList(const Item& root, const std::string& today, ErrorList& errors) {
  checkKeys(root, kFileKeys, errors);
  field(root, "version", isVersion, std::to_string(kFormat.version), errors);
  const Item* list = root.find("failures");
  if (list == nullptr) return {};

  std::vector<KnownFailure> failures;
  std::set<std::string> signatures;
  for (const Item& entry : list->asList()) {
    if (!checkKeys(entry, kEntryKeys, errors)) continue;
    const std::string& signature = failures.emplace_back(readEntry(entry, today, errors)).signature;
    if (!signature.empty() && !signatures.insert(signature).second) {
      errors.add(entry.position, signature + " is listed twice");
    }
  }
  return failures;
}

}  // namespace

std::vector<KnownFailure> readKnownFailures(const std::string& path, std::time_t now) {
  std::vector<KnownFailure> failures;
  const auto read = [&](const Item& root, ErrorList& errors) {
    failures = readList(root, dateOf(now), errors);
  };
  const Status status = yaml::statusOf(yaml::readFile(path, kFormat, read));
  if (!status.ok()) throw std::runtime_error(status.message());
  return failures;
}

}  // namespace moonquake::harness
