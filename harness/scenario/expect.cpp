#include "harness/scenario/expect.h"

#include "engine/util/text/quantity.h"

#include <fmt/core.h>

#include <array>

namespace moonquake::harness {
namespace {

constexpr auto kPromises = std::to_array<std::string_view>(
    {"integrity", "containment", "termination", "finality", "freshness", "notification", "recovery",
     "leak", "crash", "expect"});
static_assert(kPromises.size() == static_cast<std::size_t>(Promise::kExpect) + 1);

constexpr auto kPrintedSigns =
    std::to_array<std::string_view>({"", "!= ", "< ", "<= ", "> ", ">= "});
static_assert(kPrintedSigns.size() == static_cast<std::size_t>(Comparison::kAtLeast) + 1);

std::string formatAmount(Measure measure, std::uint64_t amount) {
  if (measure == Measure::kStall) return text::formatDuration(Duration(amount));
  if (measure == Measure::kBytes || measure == Measure::kMemoryGrowth) {
    return text::formatSize(amount);
  }
  return std::to_string(amount);
}

}  // namespace

std::string_view toString(Promise promise) { return kPromises[static_cast<std::size_t>(promise)]; }

bool Expectation::holds(std::uint64_t measured) const {
  switch (comparison) {
    case Comparison::kEqual:
      return measured == value;
    case Comparison::kNotEqual:
      return measured != value;
    case Comparison::kLess:
      return measured < value;
    case Comparison::kAtMost:
      return measured <= value;
    case Comparison::kMore:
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
  return fmt::format("{} is {}; expected {}{}", key, formatAmount(measure, measured),
                     kPrintedSigns[static_cast<std::size_t>(comparison)],
                     formatAmount(measure, value));
}

}  // namespace moonquake::harness
