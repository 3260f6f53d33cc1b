#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

DeviceSpec readDevice(const Item& item, Errors& errors) {
  const Section section(item, "a device", deviceKeys(), errors);
  const auto mtu = section.number("mtu");
  if (mtu && (*mtu < 256 || *mtu > 4096 || !std::has_single_bit(*mtu))) {
    section.refuse("mtu",
                   fmt::format("RDMA has no MTU of {}; use 256, 512, 1024, 2048 or 4096", *mtu));
  }
  return {mtu, section.number("max_mr_size"), section.number("max_cqe")};
}

bool isName(std::string_view text) {
  const auto fits = [](unsigned char c) {
    return c >= 0x80 || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
           (c >= 'A' && c <= 'Z') || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text.size() <= limits::kNodeNameBytes && std::ranges::all_of(text, fits);
}

}  // namespace

NodeTable::NodeTable(const Item& item, const NodeDefaults& defaults, Errors& errors) {
  if (!item.isMap() || item.children.empty()) {
    complete_ = false;
    if (item.asList().empty()) return;
    errors.add(item.position,
               "nodes: write each as name and settings, such as {a: {}, b: {nics: 2}}");
    return;
  }
  for (const Item& entry : item.children) {
    add(entry, defaults, errors);
    if (nodes_.size() > limits::kNodes) {
      errors.add(entry.key_position,
                 fmt::format("more than the limit of {} nodes", limits::kNodes));
      complete_ = false;
      return;
    }
  }
}

void NodeTable::add(const Item& entry, const NodeDefaults& defaults, Errors& errors) {
  if (entry.key == kAnyNode || !isName(entry.key)) {
    errors.add(entry.key_position,
               fmt::format("{} cannot name a node; use up to {} letters, digits, \"-\", \"_\" and "
                           "\".\", and not \"any\"",
                           text::quote(entry.key), limits::kNodeNameBytes));
  }
  const Section section(entry, "a node", nodeKeys(), errors);
  NodeSpec node{.name = entry.key.substr(0, limits::kNodeNameBytes),
                .nics = static_cast<int>(*section.number("nics")),
                .start = section.duration("start")->low,
                .threads = static_cast<int>(*section.number("threads")),
                .moves = section.values().flag("moves"),
                .device = readDevice(section.item("device"), errors),
                .engine = readEngine(section.item("engine"), defaults.engine, errors),
                .library = readLibrary(section, defaults.scenario_file),
                .register_after = section.duration("register_after")->low};
  if (node.library.empty()) node.library = defaults.library;
  const std::string group = node.name;

  const auto count = section.number("count");
  if (section.given("count") && !count) complete_ = false;
  std::vector<NodeIndex> members(count.value_or(1));
  std::iota(members.begin(), members.end(), nodes_.size());
  for (const NodeIndex index : members) {
    if (count) {
      node.name = fmt::format("{}-{}", group, index - members.front());
      define(node.name, {index}, entry, errors);
    }
    nodes_.push_back(node);
  }
  define(entry.key, std::move(members), entry, errors);
}

void NodeTable::define(const std::string& name, std::vector<NodeIndex> members, const Item& entry,
                       Errors& errors) {
  if (names_.emplace(name, std::move(members)).second) return;
  errors.add(entry.key_position,
             fmt::format("{} names both a member of a group and another node", text::quote(name)));
}

std::vector<NodeIndex> NodeTable::resolve(const Item& item, std::string_view key,
                                          Errors& errors) const {
  std::vector<bool> named(nodes_.size());
  for (const Item& entry : item.asList()) {
    const auto name = readText(entry, key, errors);
    if (!name) return {};
    if (const auto found = names_.find(*name); found != names_.end()) {
      for (const NodeIndex index : found->second) named[index] = true;
      continue;
    }
    if (*name == kAnyNode) {
      errors.add(entry.position,
                 fmt::format("{}: \"any\" stands only alone, as a fault's node", key));
    } else if (complete_) {
      std::vector<std::string_view> valid;
      valid.reserve(names_.size());
      for (const auto& [known, members] : names_) valid.push_back(known);
      errors.add(entry.position, text::unknownWord("node", *name, valid));
    }
    return {};
  }
  std::vector<NodeIndex> indexes;
  for (NodeIndex index = 0; index < named.size(); ++index) {
    if (named[index]) indexes.push_back(index);
  }
  return indexes;
}

}  // namespace moonquake::harness
