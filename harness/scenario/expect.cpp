#include "harness/scenario/expect.h"

#include "engine/util/text/quantity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace moonquake::harness {
namespace {

constexpr auto kPromises = std::to_array<std::string_view>(
    {"integrity", "containment", "termination", "finality", "freshness", "notification", "recovery",
     "leak", "crash", "expect"});
static_assert(kPromises.size() == static_cast<std::size_t>(Promise::kExpect) + 1);

constexpr auto kComparisonSymbols =
    std::to_array<std::string_view>({"", "!= ", "< ", "<= ", "> ", ">= "});
static_assert(kComparisonSymbols.size() == static_cast<std::size_t>(Comparison::kAtLeast) + 1);

bool isTime(ExpectMetric metric) {
  return metric == ExpectMetric::kStall || metric == ExpectMetric::kLatency;
}

std::string formatAmount(ExpectMetric metric, std::uint64_t amount) {
  if (isTime(metric)) return text::formatDuration(Duration(amount));
  if (metric == ExpectMetric::kBytes || metric == ExpectMetric::kMemoryGrowth) {
    return text::formatSize(amount);
  }
  return std::to_string(amount);
}

}  // namespace

std::string_view toString(Promise promise) { return kPromises[static_cast<std::size_t>(promise)]; }

bool Expectation::isMetBy(std::uint64_t measured) const {
  switch (comparison) {
    case Comparison::kEqual:
      return measured == value;
    case Comparison::kNotEqual:
      return measured != value;
    case Comparison::kLess:
      return measured < value;
    case Comparison::kAtMost:
      return measured <= value;
    case Comparison::kGreater:
      return measured > value;
    case Comparison::kAtLeast:
      return measured >= value;
  }
  return false;
}

bool Expectation::isExceededBy(std::uint64_t amount) const {
  if (comparison == Comparison::kLess) return amount >= value;
  return (comparison == Comparison::kEqual || comparison == Comparison::kAtMost) && amount > value;
}

std::string Expectation::describe(std::uint64_t measured) const {
  const std::string expected = formatAmount(metric, value);
  const bool meant_a_bound = isTime(metric) && comparison == Comparison::kEqual && measured < value;
  return fmt::format("{} is {}; expected {}{}{}", key, formatAmount(metric, measured),
                     kComparisonSymbols[static_cast<std::size_t>(comparison)], expected,
                     meant_a_bound ? fmt::format(" exactly (a bound is \"<= {}\")", expected) : "");
}

bool includesMode(const std::vector<RunMode>& modes, RunMode mode) {
  return std::ranges::any_of(modes, [mode](RunMode listed) {
    return listed == mode || (listed == RunMode::kLive && mode == RunMode::kLockstep);
  });
}

}  // namespace moonquake::harness
