#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/util/text/quantity.h"
#include "engine/util/text/strings.h"
#include "engine/util/transport_types.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

// So that the nodes are counted in each quarter of the window.
constexpr Duration kShortestGrowth = std::chrono::seconds(1);

struct MeasureKey {
  Expectation shape;  ///< With its key, measure, transport and reason.
  ValueType type;
  std::string_view help;
};

std::vector<MeasureKey> makeMeasureKeys() {
  using enum Measure;
  using enum ValueType;
  std::vector<MeasureKey> keys = {
      {{"submitted", kSubmitted}, kCount, "Tasks that were submitted."},
      {{"completed", kCompleted}, kCount, "Tasks that completed before the window closed."},
      {{"bytes", kBytes}, kSize, "Their bytes."},
      {{"failed", kFailed}, kCount, "Tasks that ended any other way."},
      {{"unsent", kUnsent}, kCount, "Tasks that were due and could never be submitted."},
      {{"stall", kStall}, kDuration, "The longest wait of a pair with none completing."},
      {{"failovers", kFailovers}, kCount, "Moves between rails or transports."},
      {{"connects", kConnects}, kCount, "Attempts to set up an RDMA endpoint."},
      {{"qps", kQps}, kCount, "The most queue pairs on a node as the window closes."},
      {{"fds", kFds}, kCount, "The most descriptors on a node as the window closes."},
      {{"growth/memory", kMemoryGrowth}, kSize, "The most that a live node's heap creeps up by."},
      {{"growth/fds", kFdGrowth}, kCount, "The most that a node's descriptors creep up by."},
      {{"growth/qps", kQpGrowth}, kCount, "The most that a node's queue pairs creep up by."},
  };
  for (const TransportType type : kTransportTypes) {
    keys.push_back({{fmt::format("bytes/{}", toString(type)), kBytes, type},
                    kSize,
                    "The bytes that went over this transport."});
  }
  for (const FailureReason reason : failureReasons()) {
    keys.push_back({{fmt::format("failed/{}", toString(reason)), kFailed, UNSPEC, reason},
                    kCount,
                    "Tasks that failed for this reason."});
  }
  return keys;
}

const std::vector<MeasureKey>& measureKeys() {
  static const std::vector<MeasureKey> kKeys = makeMeasureKeys();
  return kKeys;
}

std::vector<KeySpec> makeExpectKeys() {
  std::vector<KeySpec> keys;
  for (const MeasureKey& key : measureKeys()) {
    keys.push_back({key.shape.key, ValueType::kNested, "", key.help});
  }
  keys.push_back({"between", ValueType::kDuration, "", "The window; by default all of duration."});
  keys.push_back(*std::ranges::find(scenarioKeys(), "modes", &KeySpec::name));
  keys.back().help = "The modes in which this block is judged.";
  keys.push_back(*std::ranges::find(scenarioKeys(), "violations", &KeySpec::name));
  return keys;
}

Comparison takeComparison(std::string_view& text) {
  using enum Comparison;
  constexpr auto kSigns = std::to_array<std::pair<std::string_view, Comparison>>({{"<=", kAtMost},
                                                                                  {"≤", kAtMost},
                                                                                  {">=", kAtLeast},
                                                                                  {"≥", kAtLeast},
                                                                                  {"!=", kNotEqual},
                                                                                  {"==", kEqual},
                                                                                  {"=", kEqual},
                                                                                  {"<", kLess},
                                                                                  {">", kMore}});
  for (const auto& [sign, comparison] : kSigns) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    return comparison;
  }
  return kEqual;
}

std::optional<Expectation> readExpectation(const MeasureKey& key, const Item& item,
                                           Errors& errors) {
  auto text = readText(item, key.shape.key, errors);
  if (!text) return std::nullopt;
  Expectation expectation = key.shape;
  expectation.comparison = takeComparison(*text);
  Value value;
  const Status status = parseValue({.type = key.type, .single = true}, *text, value);
  if (!status.ok()) {
    errors.add(item.position,
               fmt::format("{}: {}", key.shape.key,
                           text->empty() ? "write a number, or a comparison in quotes: \">= 100\""
                                         : status.message()));
    return std::nullopt;
  }
  const auto* time = std::get_if<DurationRange>(&value);
  expectation.value = time != nullptr ? time->low.count() : std::get<CountRange>(value).low;
  return expectation;
}

std::optional<DurationRange> readWindow(const Section& section, Duration duration) {
  const auto window = section.duration("between");
  if (window && window->low == window->high) {
    section.refuse("between", "a window has a start and a later end, as in 1s..2s");
  } else if (window && window->high > duration) {
    section.refuse("between", fmt::format("the window ends after the duration of {}",
                                          text::formatDuration(duration)));
  }
  return window;
}

}  // namespace

std::span<const KeySpec> expectKeys() {
  static const std::vector<KeySpec> kKeys = makeExpectKeys();
  return kKeys;
}

std::vector<ExpectBlock> readExpect(const Item& item, const Scenario& scenario, Errors& errors,
                                    std::vector<Promise>* violations) {
  std::vector<ExpectBlock> blocks;
  for (const Item& entry : item.asList()) {
    const Section section(entry, "an expect block", expectKeys(), errors);
    ExpectBlock block{.between = readWindow(section, scenario.duration)};
    if (section.given("modes")) block.modes.clear();
    for (const std::size_t place : section.words("modes")) {
      block.modes.push_back(static_cast<Mode>(place));
    }
    if (section.given("modes") && section.item("modes").asList().empty()) {
      section.refuse("modes", "it names no mode; for both, leave it out");
    }
    const Duration length =
        block.between ? block.between->high - block.between->low : scenario.duration;
    for (const MeasureKey& key : measureKeys()) {
      const Item* value = entry.find(key.shape.key);
      if (value == nullptr) continue;
      if (key.shape.key.starts_with("growth/") && length < kShortestGrowth) {
        section.refuse(key.shape.key, "growth is measured over a window of at least 1s");
      }
      if (auto expectation = readExpectation(key, *value, errors)) {
        block.expectations.push_back(std::move(*expectation));
      }
    }
    if (!block.expectations.empty()) blocks.push_back(std::move(block));

    if (violations != nullptr) {
      for (const std::size_t place : section.words("violations")) {
        violations->push_back(static_cast<Promise>(place));
      }
    } else if (section.given("violations")) {
      section.refuse("violations", "they belong to the whole scenario, not to a flow");
    }
  }
  return blocks;
}

}  // namespace moonquake::harness
