// Overrides edit the document before it is read, so they are checked exactly as the file is.
#include <fmt/core.h>
#include <moonquake/config.h>

#include <algorithm>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/yaml/limits.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/readers.h"

namespace moonquake::harness {
namespace {

std::string_view firstStep(std::string_view path) { return path.substr(0, path.find('/')); }

/// The path from the top of the file; a bare engine setting lies under `engine`.
std::optional<std::string> fullPath(const std::string& path, Position position, Errors& errors) {
  std::vector<std::string_view> valid;
  for (const Config::Setting& setting : Config::settings()) {
    if (setting.key == path) return "engine/" + path;
    valid.push_back(setting.key);
  }
  if (path.starts_with("transports/")) return "engine/" + path;
  for (const KeySpec& key : scenarioKeys()) {
    if (key.name == firstStep(path)) return path;
  }
  for (const KeySpec& key : scenarioKeys()) valid.insert(valid.begin(), key.name);
  errors.add(position, text::unknownWord("key", firstStep(path), valid));
  return std::nullopt;
}

/// Only a list, a map or quoted text is YAML, so that `>= 100` needs no second pair of quotes.
std::optional<Item> parseOverride(std::string_view value, Position position, Errors& errors) {
  value = text::trim(value);
  if (value.empty()) return Item{.position = position};
  if (value.find_first_of("[{\"'") == 0) return parseDocument(value, errors, position);
  return Item{.kind = Item::Kind::kText, .position = position, .text = std::string(value)};
}

class Editor {
 public:
  Editor(Position position, Errors& errors) : position_(position), errors_(errors) {}

  /// The item at `path`, which is made if need be. Null after an error.
  Item* reach(Item& root, std::string_view path) {
    Item* item = &root;
    bool in_nodes = false;    // The keys of this map are the names of nodes.
    bool whole_keys = false;  // The keys of this map may hold slashes.
    for (std::size_t depth = 0; item != nullptr && !path.empty(); ++depth) {
      if (depth == yaml::limits::kNesting) return refuse("the path is too long");
      const std::string_view step = whole_keys && !item->isList() ? path : firstStep(path);
      path.remove_prefix(std::min(path.size(), step.size() + 1));
      if (item->isList()) {
        item = element(*item, step);
      } else if (in_nodes && !path.empty() && item->find(step) == nullptr) {
        return refuse(text::unknownWord("node", step, keysOf(*item)));
      } else {
        item = entry(*item, step);
        whole_keys = !in_nodes && (step == "engine" || step == "expect");
        in_nodes = depth == 0 && step == "nodes";
      }
    }
    return item;
  }

 private:
  Item* element(Item& list, std::string_view step) {
    std::uint64_t index = 0;
    if (text::parseCount(step, index).ok() && index < list.children.size()) {
      return &list.children[index];
    }
    return refuse(fmt::format("{} is no place in a list of {}, numbered from 0", text::quote(step),
                              list.children.size()));
  }

  Item* entry(Item& map, std::string_view key) {
    if (map.isText()) return refuse(fmt::format("{} has no keys", text::quote(map.key)));
    map.kind = Item::Kind::kMap;
    const auto found = std::ranges::find(map.children, key, &Item::key);
    if (found != map.children.end()) return &*found;
    return &map.children.emplace_back(
        Item{.position = position_, .key = std::string(key), .key_position = position_});
  }

  static std::vector<std::string_view> keysOf(const Item& map) {
    std::vector<std::string_view> keys;
    keys.reserve(map.children.size());
    for (const Item& child : map.children) keys.push_back(child.key);
    return keys;
  }

  Item* refuse(std::string message) {
    errors_.add(position_, std::move(message));
    return nullptr;
  }

  Position position_;
  Errors& errors_;
};

}  // namespace

void applyOverrides(std::span<const Override> overrides, Item& root, Errors& errors) {
  Position position;
  for (const Override& change : overrides) {
    ++position.column;
    const auto path = fullPath(change.path, position, errors);
    auto value = parseOverride(change.value, position, errors);
    if (!path || !value) continue;
    if (Item* item = Editor(position, errors).reach(root, *path)) {
      value->key = item->key;
      value->key_position = position;
      *item = std::move(*value);
    }
  }
}

}  // namespace moonquake::harness
