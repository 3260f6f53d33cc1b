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

// The window must be long enough for the nodes' resources to be sampled in each quarter of it.
constexpr Duration kMinGrowthWindow = std::chrono::seconds(1);

/// A key of an `expect` block, and the metric that it constrains.
struct MetricKey {
  Expectation prototype;  ///< It has the key, metric, transport and reason filled in.
  ValueType type;
  std::string_view help;
};

std::vector<MetricKey> makeMetricKeys() {
  using enum ExpectMetric;
  using enum ValueType;
  std::vector<MetricKey> keys = {
      {{"submitted", kSubmitted}, kCount, "Tasks that were submitted."},
      {{"completed", kCompleted}, kCount, "Tasks that completed before the window closed."},
      {{"bytes", kBytes}, kSize, "The bytes of the completed tasks."},
      {{"failed", kFailed}, kCount, "Tasks that ended any other way."},
      {{"failed_batches", kFailedBatches}, kCount, "Batches that did not read COMPLETED."},
      {{"failed_notifications", kFailedNotifications},
       kCount,
       "Batches whose tasks all completed, and whose notification then failed."},
      {{"refused", kRefused}, kCount, "Submissions that the engine refused."},
      {{"unsent", kUnsent}, kCount, "Tasks that were due and could never be submitted."},
      {{"stall", kStall},
       kDuration,
       "The longest time that a pair waited with no task completing."},
      {{"latency", kLatency},
       kDuration,
       "The longest time from when a task was due until it ended."},
      {{"failovers", kFailovers}, kCount, "Failovers between rails or transports."},
      {{"fallbacks", kFallbacks}, kCount, "Buffers that a transport refused, and another serves."},
      {{"connects", kConnects}, kCount, "Attempts to set up an RDMA endpoint."},
      {{"qps", kQps}, kCount, "The highest QP count of any node when the window closes."},
      {{"fds", kFds}, kCount, "The highest descriptor count of any node when the window closes."},
      {{"growth/memory", kMemoryGrowth}, kSize, "The largest growth of any live node's heap."},
      {{"growth/fds", kFdGrowth}, kCount, "The largest growth of any node's descriptor count."},
      {{"growth/qps", kQpGrowth}, kCount, "The largest growth of any node's QP count."},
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

const std::vector<MetricKey>& metricKeys() {
  static const std::vector<MetricKey> kKeys = makeMetricKeys();
  return kKeys;
}

std::vector<KeySpec> makeExpectKeys() {
  std::vector<KeySpec> keys;
  for (const MetricKey& key : metricKeys()) {
    keys.push_back({key.prototype.key, ValueType::kNested, "", key.help});
  }
  keys.push_back({"between", ValueType::kDuration, "",
                  "The measurement window. By default it is all of duration."});
  keys.push_back(*std::ranges::find(scenarioKeys(), "modes", &KeySpec::name));
  keys.back().help = "The modes in which this block is enforced. live includes lockstep.";
  keys.push_back(*std::ranges::find(scenarioKeys(), "violations", &KeySpec::name));
  return keys;
}

Comparison takeComparison(std::string_view& text) {
  using enum Comparison;
  constexpr auto kOperators =
      std::to_array<std::pair<std::string_view, Comparison>>({{"<=", kAtMost},
                                                              {"≤", kAtMost},
                                                              {">=", kAtLeast},
                                                              {"≥", kAtLeast},
                                                              {"!=", kNotEqual},
                                                              {"==", kEqual},
                                                              {"=<", kAtMost},
                                                              {"=>", kAtLeast},
                                                              {"=", kEqual},
                                                              {"<", kLess},
                                                              {">", kGreater}});
  for (const auto& [symbol, comparison] : kOperators) {
    if (!text.starts_with(symbol)) continue;
    text.remove_prefix(symbol.size());
    return comparison;
  }
  return kEqual;
}

std::optional<Expectation> readExpectation(const MetricKey& key, const Item& item,
                                           ErrorList& errors) {
  auto text = readText(item, key.prototype.key, errors);
  if (!text) return std::nullopt;
  Expectation expectation = key.prototype;
  expectation.comparison = takeComparison(*text);
  ParsedValue value;
  const Status status = parseValue({.type = key.type, .single = true}, *text, value);
  if (!status.ok()) {
    errors.add(item.position,
               fmt::format("{}: {}", key.prototype.key,
                           text->empty() ? "write a number, or a comparison in quotes: \">= 100\""
                                         : status.message()));
    return std::nullopt;
  }
  const auto* time = std::get_if<DurationRange>(&value);
  expectation.value = time != nullptr ? time->low.count() : std::get<CountRange>(value).low;
  return expectation;
}

std::optional<DurationRange> readWindow(const SectionReader& section, Duration duration) {
  const auto window = section.duration("between");
  if (window && window->low == window->high) {
    section.reject("between", "a window has a start and a later end, as in 1s..2s");
  } else if (window && window->high > duration) {
    section.reject("between", fmt::format("the window ends after the duration of {}",
                                          text::formatDuration(duration)));
  }
  return window;
}

}  // namespace

std::span<const KeySpec> expectKeys() {
  static const std::vector<KeySpec> kKeys = makeExpectKeys();
  return kKeys;
}

std::vector<ExpectBlock> readExpect(const Item& item, const Scenario& scenario, ErrorList& errors,
                                    std::vector<Promise>* violations) {
  std::vector<ExpectBlock> blocks;
  for (const Item& entry : item.asList()) {
    const SectionReader section(entry, "an expect block", expectKeys(), errors);
    ExpectBlock block{.between = readWindow(section, scenario.duration)};
    if (section.given("modes")) block.modes.clear();
    for (const std::size_t index : section.wordIndexes("modes")) {
      block.modes.push_back(static_cast<RunMode>(index));
    }
    if (section.given("modes") && section.item("modes").asList().empty()) {
      section.reject("modes", "it names no mode; for all, leave it out");
    }
    const Duration length =
        block.between ? block.between->high - block.between->low : scenario.duration;
    for (const MetricKey& key : metricKeys()) {
      const Item* value = entry.find(key.prototype.key);
      if (value == nullptr) continue;
      if (key.prototype.key.starts_with("growth/") && length < kMinGrowthWindow) {
        section.reject(key.prototype.key, "growth is measured over a window of at least 1s");
      }
      if (auto expectation = readExpectation(key, *value, errors)) {
        block.expectations.push_back(std::move(*expectation));
      }
    }
    if (!block.expectations.empty()) blocks.push_back(std::move(block));

    if (violations != nullptr) {
      for (const std::size_t index : section.wordIndexes("violations")) {
        violations->push_back(static_cast<Promise>(index));
      }
    } else if (section.given("violations")) {
      section.reject("violations", "they belong to the whole scenario, not to a flow");
    }
  }
  return blocks;
}

}  // namespace moonquake::harness
