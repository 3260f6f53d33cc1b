#include "harness/fuzz/targets.h"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

namespace moonquake::fuzz {

std::span<const Target> targets() {
  static constexpr auto kTargets = std::to_array<Target>({
      {"control", fuzzControl},
      {"tcp", fuzzTcp},
      {"packets", fuzzPackets},
      {"scenario", fuzzScenario},
      {"log", fuzzLog},
  });
  return kTargets;
}

void demand(bool holds, std::string_view what) {
  if (holds) return;
  // In the words of `assert`, which triage knows.
  fmt::print(stderr, "fuzzer: {}:{}: demand: Assertion `{}' failed.\n", __FILE__, __LINE__, what);
  std::abort();
}

}  // namespace moonquake::fuzz
