// yaml-cpp's own tree keeps duplicate keys, ignores merge keys and lets aliases form cycles, so
// this tree is built from its parser's events.
#include "engine/util/yaml/document.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "engine/util/yaml/limits.h"

namespace moonquake::yaml {
namespace {

constexpr std::string_view kMergeKey = "<<";
constexpr std::size_t kBytesPerItem = 16;
constexpr std::string_view kQuotingHint =
    "a value that starts with >, | or ! needs quotes, as in \">= 100\"";

/// Looks in the line for a cause that is invisible on screen, or that yaml-cpp's message obscures.
std::string_view hintFromLine(std::string_view text, int number) {
  for (; number > 0; --number) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.find('\t') < line.find_first_not_of(" \t")) return "indent with spaces, not tabs";
  if (line.starts_with("```")) return "remove this Markdown fence";
  return "";
}

/// Maps each of yaml-cpp's messages to the user's most likely mistake.
std::string_view hintFromMessage(std::string_view message) {
  namespace msg = YAML::ErrorMsg;
  constexpr std::string_view kIndentHint = "check the indentation, and the line before";
  const auto hints = std::to_array<std::pair<std::string_view, std::string_view>>({
      {msg::CHAR_IN_BLOCK, kQuotingHint},
      {msg::ZERO_INDENT_IN_BLOCK, kQuotingHint},
      {msg::TAB_IN_INDENTATION, "indent with spaces"},
      {msg::END_OF_MAP, kIndentHint},
      {msg::END_OF_SEQ, kIndentHint},
      {msg::BLOCK_ENTRY, kIndentHint},
      {msg::MAP_VALUE, "check the indentation, and quote text that holds \": \""},
      {msg::END_OF_MAP_FLOW, "a \",\" or \"}\" is missing"},
      {msg::END_OF_SEQ_FLOW, "a \",\" or \"]\" is missing"},
      {msg::FLOW_END, "the brackets do not match"},
      {msg::EOF_IN_SCALAR, "a closing quote is missing"},
      {msg::UNKNOWN_TOKEN, "put the value in quotes"},
  });
  for (const auto& [known, hint] : hints) {
    if (message == known) return hint;
  }
  return "";
}

std::string explain(const YAML::Exception& error, std::string_view text) {
  std::string_view hint = hintFromLine(text, error.mark.line);
  if (hint.empty()) hint = hintFromMessage(error.msg);
  // After a colon, yaml-cpp's messages quote the text, which may be a secret.
  const std::string cause = error.msg.substr(0, error.msg.find(':'));
  return fmt::format("not valid YAML ({}){}{}", cause, hint.empty() ? "" : "; ", hint);
}

/// Moves the position of an error at the very end of the text onto the last line.
YAML::Mark clampToText(YAML::Mark mark, std::string_view text) {
  const std::string_view body = text.substr(0, text.find_last_not_of('\n') + 1);
  const auto last_line = static_cast<int>(std::ranges::count(body, '\n'));
  if (mark.line > last_line) {
    mark.line = last_line;
    mark.column = static_cast<int>(body.size() - (body.rfind('\n') + 1));
  }
  return mark;
}

std::size_t expandedSize(const Item& item) {
  std::size_t bytes = kBytesPerItem + item.text.size();
  for (const Item& child : item.children) {
    bytes += expandedSize(child) + (item.isMap() ? kBytesPerItem + child.key.size() : 0);
  }
  return bytes;
}

/// Thrown to abort the parse.
struct FatalParseError {
  Position position;
  std::string message;
};

class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(ErrorList& errors, std::optional<Position> position)
      : errors_(errors), position_(position) {}

  Item takeRoot() { return std::move(root_); }

  Position at(const YAML::Mark& mark) const {
    return position_.value_or(Position{mark.line + 1, mark.column + 1});
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a token that cannot start a node, such as a stray comma, yaml-cpp reports empty documents
    // forever.
    if (mark.pos == document_start_)
      throw FatalParseError{at(mark), "not valid YAML (stray character)"};
    document_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(make(Item::Kind::kNull, mark, "?"), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Item item = make(Item::Kind::kText, mark, tag);
    countBytes(value.size(), mark);
    item.text = value;
    add(std::move(item), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      throw FatalParseError{at(mark), "this alias is inside the node that it refers to"};
    countBytes(expandedSize(found->second), mark);
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(make(Item::Kind::kList, mark, tag), anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(make(Item::Kind::kMap, mark, tag), anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  /// A list or map that is still being parsed. Until a map is closed, its children alternate
  /// between keys and values.
  struct OpenCollection {
    Item item;
    YAML::anchor_t anchor;
  };

  Item make(Item::Kind kind, const YAML::Mark& mark, const std::string& tag) {
    // YAML parses a bare `!= 0` as the value 0 with a tag, which would invert the comparison. The
    // message omits the text, as it may be a secret.
    if (tag != "?" && tag != "!" && !tag.starts_with("tag:yaml.org,2002:")) {
      errors_.add(at(mark), fmt::format("this reads as a YAML tag; {}", kQuotingHint));
    }
    countBytes(kBytesPerItem, mark);
    return {.kind = kind, .position = at(mark)};
  }

  void countBytes(std::size_t bytes, const YAML::Mark& mark) {
    expanded_bytes_ += bytes;
    if (expanded_bytes_ <= limits::kExpandedBytes) return;
    throw FatalParseError{at(mark),
                          fmt::format("with its aliases expanded, the file is past the limit of {}",
                                      text::formatSize(limits::kExpandedBytes))};
  }

  void open(Item item, YAML::anchor_t anchor) {
    if (open_.size() == limits::kNesting) {
      throw FatalParseError{item.position, fmt::format("nested deeper than the limit of {} levels",
                                                       limits::kNesting)};
    }
    open_.push_back({std::move(item), anchor});
  }

  void close() {
    OpenCollection closed = std::move(open_.back());
    open_.pop_back();
    if (closed.item.isMap()) closed.item.children = merge(pairUp(std::move(closed.item.children)));
    add(std::move(closed.item), closed.anchor);
  }

  void add(Item item, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = item;
    if (!open_.empty()) {
      open_.back().item.children.push_back(std::move(item));
    } else if (root_.isNull()) {
      root_ = std::move(item);
    } else if (!item.isNull()) {
      throw FatalParseError{
          item.position,
          "a second YAML document starts here, by \"---\" or by the indentation; a file "
          "holds only one"};
    }
  }

  std::vector<Item> pairUp(std::vector<Item> keys_and_values) {
    std::vector<Item> entries;
    std::map<std::string_view, Position> seen;
    for (std::size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
      const Item& key = keys_and_values[i];
      if (!key.isText()) {
        errors_.add(key.position, "a key is missing here, or is not a plain word");
      } else if (const auto [first, inserted] = seen.emplace(key.text, key.position); !inserted) {
        errors_.add(key.position, fmt::format("duplicate key {}; it is also on line {}",
                                              text::quote(key.text), first->second.line));
      } else {
        Item& entry = entries.emplace_back(std::move(keys_and_values[i + 1]));
        entry.key = key.text;
        entry.key_position = key.position;
        if (entry.isNull()) entry.position = key.position;
      }
    }
    return entries;
  }

  /// Expands merge keys. A map's own keys override merged ones, and an earlier source overrides a
  /// later one.
  std::vector<Item> merge(std::vector<Item> entries) {
    std::set<std::string> keys;
    for (const Item& entry : entries) keys.insert(entry.key);
    std::vector<Item> merged;
    for (Item& entry : entries) {
      if (entry.key != kMergeKey) {
        merged.push_back(std::move(entry));
        continue;
      }
      for (const Item& source : entry.asList()) {
        if (!source.isMap()) {
          errors_.add(entry.key_position, "\"<<\" merges a map, as in \"<<: *name\"");
          continue;
        }
        for (const Item& inherited : source.children) {
          if (keys.insert(inherited.key).second) merged.push_back(inherited);
        }
      }
    }
    return merged;
  }

  ErrorList& errors_;
  std::optional<Position> position_;
  std::vector<OpenCollection> open_;
  std::map<YAML::anchor_t, Item> anchors_;
  std::size_t expanded_bytes_ = 0;
  int document_start_ = -1;
  Item root_;
};

}  // namespace

const Item* Item::find(std::string_view name) const {
  if (!isMap()) return nullptr;
  for (const Item& child : children) {
    if (child.key == name) return &child;
  }
  return nullptr;
}

std::span<const Item> Item::asList() const {
  if (isList() || isNull()) return children;
  return {this, 1};
}

std::optional<std::string_view> readText(const Item& item, std::string_view key,
                                         ErrorList& errors) {
  if (item.isText()) return text::trim(item.text);
  errors.add(item.position, item.isNull() ? fmt::format("{}: the value is missing", key)
                                          : fmt::format("{}: expected one value, not a {}", key,
                                                        item.isList() ? "list" : "map"));
  return std::nullopt;
}

std::optional<Item> parseDocument(std::string_view text, ErrorList& errors,
                                  std::optional<Position> position) {
  // If the text ends with a line break, yaml-cpp overlooks an unclosed quote and takes the rest of
  // the file as that one value. Appending a comment prevents this.
  std::istringstream stream(std::string(text) + "\n#");
  TreeBuilder builder(errors, position);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.takeRoot();
  } catch (const YAML::Exception& error) {
    errors.add(builder.at(clampToText(error.mark, text)), explain(error, text));
  } catch (const FatalParseError& fatal) {
    errors.add(fatal.position, fatal.message);
  }
  return std::nullopt;
}

}  // namespace moonquake::yaml
