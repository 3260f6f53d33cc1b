#include "harness/explore/yaml_tree.h"

#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <utility>

#include "engine/util/text/strings.h"

namespace moonquake::explore {
namespace {

/// `blocks` is how many levels are written one entry to a line.
void emit(YAML::Emitter& out, const Draft& item, int blocks) {
  if (item.isText()) {
    out << item.text;
    return;
  }
  out << (blocks > 0 ? YAML::Block : YAML::Flow)
      << (item.isList() ? YAML::BeginSeq : YAML::BeginMap);
  for (const Draft& child : item.children) {
    // A key with no value says nothing, unless it names a node.
    if (child.isNull() && item.key != "nodes") continue;
    if (!item.isList()) out << YAML::Key << child.key << YAML::Value;
    const bool long_list = child.key == "workload" || child.key == "faults" || child.key == "nodes";
    emit(out, child, long_list ? blocks - 1 : 0);
  }
  out << (item.isList() ? YAML::EndSeq : YAML::EndMap);
}

void replaceTokens(Draft& item, std::vector<std::string>& tokens) {
  for (Draft& child : item.children) replaceTokens(child, tokens);
  const std::string token(text::trim(item.text));
  if (!item.key.ends_with("auth_token") || token.empty()) return;
  if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  item.text =
      "stand-in-for-token-" + std::to_string(std::ranges::find(tokens, token) - tokens.begin() + 1);
}

}  // namespace

Draft textOf(std::string_view text) {
  return {.kind = Draft::Kind::kText, .text = std::string(text)};
}

Draft listOf(std::vector<Draft> entries) {
  return {.kind = Draft::Kind::kList, .children = std::move(entries)};
}

Draft& put(Draft& map, std::string_view key, Draft value) {
  map.kind = Draft::Kind::kMap;
  value.key = key;
  const auto old = std::ranges::find(map.children, key, &Draft::key);
  return old == map.children.end() ? map.children.emplace_back(std::move(value))
                                   : *old = std::move(value);
}

Draft& put(Draft& map, std::string_view key, std::string_view text) {
  return put(map, key, textOf(text));
}

Draft& append(Draft& map, std::string_view key, Draft entry) {
  std::vector<Draft> entries;
  if (const Draft* old = map.find(key)) entries.assign(old->asList().begin(), old->asList().end());
  entries.push_back(std::move(entry));
  for (Draft& each : entries) each.key.clear();
  return put(map, key, listOf(std::move(entries))).children.back();
}

void erase(Draft& map, std::string_view key) {
  std::erase_if(map.children, [key](const Draft& child) { return child.key == key; });
}

Draft withoutTokens(Draft scenario) {
  std::vector<std::string> tokens;
  replaceTokens(scenario, tokens);
  return scenario;
}

std::string print(const Draft& scenario) {
  YAML::Emitter out;
  emit(out, scenario, 2);
  return std::string(out.c_str()) + "\n";
}

}  // namespace moonquake::explore
