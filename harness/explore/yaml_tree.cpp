#include "harness/explore/yaml_tree.h"

#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <utility>

#include "harness/campaign/token_redactor.h"

namespace moonquake::explore {
namespace {

/// `blocks` is the number of levels that are written in block style, one entry to a line.
void emit(YAML::Emitter& out, const YamlTree& item, int blocks) {
  if (item.isText()) {
    out << item.text;
    return;
  }
  out << (blocks > 0 ? YAML::Block : YAML::Flow)
      << (item.isList() ? YAML::BeginSeq : YAML::BeginMap);
  for (const YamlTree& child : item.children) {
    // A key with no value is omitted, unless it names a node.
    if (child.isNull() && item.key != "nodes") continue;
    if (!item.isList()) out << YAML::Key << child.key << YAML::Value;
    const bool long_list = child.key == "workload" || child.key == "faults" || child.key == "nodes";
    emit(out, child, long_list ? blocks - 1 : 0);
  }
  out << (item.isList() ? YAML::EndSeq : YAML::EndMap);
}

void replaceTokens(YamlTree& item, campaign::TokenRedactor& redactor) {
  for (YamlTree& child : item.children) replaceTokens(child, redactor);
  item.text = redactor.placeholderFor(item.key, item.text).value_or(item.text);
}

}  // namespace

YamlTree textOf(std::string_view text) {
  return {.kind = YamlTree::Kind::kText, .text = std::string(text)};
}

YamlTree listOf(std::vector<YamlTree> entries) {
  return {.kind = YamlTree::Kind::kList, .children = std::move(entries)};
}

YamlTree& put(YamlTree& map, std::string_view key, YamlTree value) {
  map.kind = YamlTree::Kind::kMap;
  value.key = key;
  const auto old = std::ranges::find(map.children, key, &YamlTree::key);
  return old == map.children.end() ? map.children.emplace_back(std::move(value))
                                   : *old = std::move(value);
}

YamlTree& put(YamlTree& map, std::string_view key, std::string_view text) {
  return put(map, key, textOf(text));
}

YamlTree& append(YamlTree& map, std::string_view key, YamlTree entry) {
  std::vector<YamlTree> entries;
  if (const YamlTree* old = map.find(key))
    entries.assign(old->asList().begin(), old->asList().end());
  entries.push_back(std::move(entry));
  for (YamlTree& each : entries) each.key.clear();
  return put(map, key, listOf(std::move(entries))).children.back();
}

void erase(YamlTree& map, std::string_view key) {
  std::erase_if(map.children, [key](const YamlTree& child) { return child.key == key; });
}

YamlTree withoutTokens(YamlTree scenario) {
  campaign::TokenRedactor redactor;
  replaceTokens(scenario, redactor);
  return scenario;
}

std::string print(const YamlTree& scenario) {
  YAML::Emitter out;
  emit(out, scenario, 2);
  return std::string(out.c_str()) + "\n";
}

}  // namespace moonquake::explore
