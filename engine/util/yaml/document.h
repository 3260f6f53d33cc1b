// Parses YAML text into a plain tree, with aliases and merge keys expanded and no
// duplicate keys.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/error_list.h"

namespace moonquake::yaml {

/// One node of a document: null, a scalar, a list or a map.
struct Item {
  enum class Kind : std::uint8_t { kNull, kText, kList, kMap };

  Kind kind = Kind::kNull;
  Position position{};
  std::string text{};
  std::vector<Item> children{};

  /// The key and its position are set only in the children of a map.
  std::string key{};
  Position key_position{};

  bool isNull() const { return kind == Kind::kNull; }
  bool isText() const { return kind == Kind::kText; }
  bool isList() const { return kind == Kind::kList; }
  bool isMap() const { return kind == Kind::kMap; }

  const Item* find(std::string_view name) const;
  /// Views the item as a list. Null counts as an empty list, and a scalar or a map as a list of
  /// one.
  std::span<const Item> asList() const;
};

/// Returns a scalar's trimmed text. For any other item it reports an error about `key`.
std::optional<std::string_view> readText(const Item& item, std::string_view key, ErrorList& errors);

/// Returns nullopt unless the text is exactly one YAML document within the limits. If `position` is
/// given, it replaces every position in the text.
std::optional<Item> parseDocument(std::string_view text, ErrorList& errors,
                                  std::optional<Position> position = std::nullopt);

}  // namespace moonquake::yaml
