#include "harness/explore/reductions.h"

#include <algorithm>
#include <span>

#include "engine/util/text/quantity.h"
#include "harness/scenario/scenario.h"

namespace moonquake::explore {
namespace {

using Place = std::vector<std::size_t>;

bool isAmong(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// The largest of 1, 2, 5, 10, 20 and so on that is at most `value`; 0 for 0.
std::uint64_t roundDown(std::uint64_t value) {
  std::uint64_t unit = 1;
  while (unit <= value / 10) unit *= 10;
  const std::uint64_t digit = value / unit;
  return unit * (digit >= 5 ? 5 : std::min<std::uint64_t>(digit, 2));
}

/// For a range, its ends; for a time, a size or a count, round ones below it.
std::vector<std::string> lesserValues(const std::string& value) {
  if (const std::size_t dots = value.find(".."); dots != std::string::npos) {
    return {value.substr(0, dots), value.substr(dots + 2)};
  }
  Duration time{};
  std::uint64_t number = 0;
  const bool is_time = text::parseDuration(value, time).ok();
  if (is_time) number = time.count();
  if ((!is_time && !text::parseSize(value, number).ok()) || number == 0) return {};

  std::vector<std::uint64_t> lesser = {is_time ? 0U : 1U, roundDown(number / 10),
                                       roundDown(number - 1)};
  lesser.erase(std::unique(lesser.begin(), lesser.end()), lesser.end());
  std::vector<std::string> texts;
  for (const std::uint64_t each : lesser) {
    if (each == number || (each == 0 && !is_time)) continue;
    texts.push_back(is_time ? text::formatDuration(Duration(each)) : std::to_string(each));
  }
  return texts;
}

void forgetNode(Draft& item, const std::string& name) {
  if (item.isList() && isAmong(item.key, {"from", "to", "node", "peer"})) {
    std::erase_if(item.children, [&](const Draft& entry) { return entry.text == name; });
    if (item.children.size() == 1)
      item = {.kind = Draft::Kind::kText, .text = item.children[0].text, .key = item.key};
  }
  for (Draft& child : item.children) forgetNode(child, name);
}

class Cutter {
 public:
  Cutter(const Draft& scenario, bool may_widen) : scenario_(scenario), may_widen_(may_widen) {}

  std::vector<Draft> all() && {
    for (const std::string_view list : {"faults", "workload"}) cutEntries(list);
    cutNodes();
    if (scenario_.find("duration") == nullptr) {
      for (const std::string& time :
           lesserValues(text::formatDuration(harness::Scenario().duration)))
        put(edit({}), "duration", time);
    }
    for (const auto step : {&Cutter::cutKey, &Cutter::narrow, &Cutter::lessen}) walk(step, {});
    return std::move(cuts_);
  }

 private:
  using Step = void (Cutter::*)(const Place&);

  template <typename Tree>
  static Tree& at(Tree& root, std::span<const std::size_t> place) {
    return place.empty() ? root : at(root.children[place[0]], place.subspan(1));
  }

  /// In a new cut.
  Draft& edit(std::span<const std::size_t> place) {
    return at(cuts_.emplace_back(scenario_), place);
  }

  void walk(Step step, Place place) {
    if (!place.empty()) (this->*step)(place);
    const Draft& item = at(scenario_, place);
    // What a run must show is the user's to say. It is kept whole, or not at all.
    if (isAmong(item.key, {"expect", "violations"})) return;
    for (place.push_back(0); place.back() < item.children.size(); ++place.back()) walk(step, place);
  }

  /// Halves, then quarters, and so on down to single entries.
  void cutEntries(std::string_view key) {
    const Draft* list = scenario_.find(key);
    if (list == nullptr || !list->isList()) return;
    const std::size_t size = list->children.size();
    for (std::size_t length = size / 2; length > 0; length /= 2) {
      for (std::size_t first = 0; first < size; first += length) {
        std::vector<Draft> rest = list->children;
        rest.erase(rest.begin() + first, rest.begin() + std::min(first + length, size));
        put(edit({}), key, listOf(std::move(rest)));
      }
    }
  }

  void cutNodes() {
    for (const Draft& node : scenario_.find("nodes")->children) {
      Draft nodes = *scenario_.find("nodes");
      erase(nodes, node.key);
      Draft& cut = edit({});
      put(cut, "nodes", nodes);
      forgetNode(cut, node.key);
    }
  }

  void cutKey(const Place& place) {
    const std::span parent = std::span(place).first(place.size() - 1);
    if (at(scenario_, place).isNull()) return;  // It is not printed anyway.
    const std::string& key = at(scenario_, place).key;
    // Without one of these there would be more, and not less.
    const bool bounds = isAmong(key, {"duration", "size", "rate", "inflight", "stop", "times",
                                      "limit", "node", "violations", "version", "name", "seed"});
    if (isAmong(key, {"nodes", "workload", "from", "to", "do"})) return;
    if (!at(scenario_, parent).isMap() || at(scenario_, parent).key == "nodes" || bounds) return;
    if (!may_widen_ && isAmong(key, {"for", "only", "nic", "peer", "one_way", "chance"})) return;
    Draft& map = edit(parent);
    erase(map, key);
    if (key == "every") erase(map, "times");
    if (key != "when") return;
    erase(map, "nth");
    erase(map, "after");
  }

  void narrow(const Place& place) {
    const Draft& item = at(scenario_, place);
    if (item.isList() && isAmong(item.key, {"from", "to", "node", "peer", "transports"})) {
      if (item.children.size() < 2) return;
      for (const Draft& entry : item.children) {
        put(edit(std::span(place).first(place.size() - 1)), item.key, entry);
      }
    } else if (item.key == "node" && item.text == "any") {
      for (const Draft& node : scenario_.find("nodes")->children) edit(place).text = node.key;
    } else if (item.key == "op" && item.text == "mixed") {
      edit(place).text = "read";
    }
  }

  void lessen(const Place& place) {
    const Draft& item = at(scenario_, place);
    if (!item.isText() ||
        !isAmong(item.key,
                 {"duration", "count", "nics", "size", "batch", "inflight", "rate", "at", "start",
                  "nth", "after", "for", "times", "limit", "delay", "jitter", "timeout"})) {
      return;
    }
    for (const std::string& value : lesserValues(item.text)) edit(place).text = value;
  }

  const Draft& scenario_;
  bool may_widen_;
  std::vector<Draft> cuts_;
};

}  // namespace

std::vector<Draft> cutsOf(const Draft& scenario, bool may_widen) {
  return Cutter(scenario, may_widen).all();
}

}  // namespace moonquake::explore
