// A YAML document as a plain tree, with aliases and merge keys written out, and no key twice.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/util/yaml/error_list.h"
#include "engine/util/yaml/position.h"

namespace moonquake::yaml {

struct Item {
  enum class Kind : std::uint8_t { kNull, kText, kList, kMap };

  Kind kind = Kind::kNull;
  Position position{};
  std::string text{};
  std::vector<Item> children{};

  /// Set in the children of a map.
  std::string key{};
  Position key_position{};

  bool isNull() const { return kind == Kind::kNull; }
  bool isText() const { return kind == Kind::kText; }
  bool isList() const { return kind == Kind::kList; }
  bool isMap() const { return kind == Kind::kMap; }

  const Item* find(std::string_view name) const;
  /// Nothing counts as an empty list, and a lone item as a list of one.
  std::span<const Item> asList() const;
};

/// The item's text, trimmed, or an error about `key` if it is not one value.
std::optional<std::string_view> readText(const Item& item, std::string_view key, Errors& errors);

/// Gives nothing if the text is not one YAML document within the limits. With `position`, that
/// stands in for every place in the text.
std::optional<Item> parseDocument(std::string_view text, Errors& errors,
                                  std::optional<Position> position = std::nullopt);

}  // namespace moonquake::yaml
