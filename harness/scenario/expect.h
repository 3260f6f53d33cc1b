// What a scenario demands of a run: the engine's promises, and its own `expect` blocks.
#pragma once

#include "harness/scenario/position.h"
#include "harness/scenario/value.h"

#include <moonquake/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moonquake::harness {

/// The engine's nine promises, and `expect` for a scenario's own.
enum class Promise : std::uint8_t {
  kIntegrity,
  kContainment,
  kTermination,
  kFinality,
  kFreshness,
  kNotification,
  kRecovery,
  kLeak,
  kCrash,
  kExpect,
};

std::string_view toString(Promise promise);

enum class Measure : std::uint8_t {
  kSubmitted,
  kCompleted,
  kBytes,
  kFailed,
  kUnsent,
  kStall,  ///< In nanoseconds.
  kFailovers,
  kConnects,
  kQps,
  kFds,
  kMemoryGrowth,  ///< In bytes.
  kFdGrowth,
  kQpGrowth,
};

enum class Comparison : std::uint8_t { kEqual, kNotEqual, kLess, kAtMost, kMore, kAtLeast };

struct Expectation {
  std::string key;  ///< "failed/stale".
  Measure measure = Measure::kCompleted;
  TransportType transport = UNSPEC;             ///< Narrows kBytes.
  FailureReason reason = FailureReason::kNone;  ///< Narrows kFailed.
  Comparison comparison = Comparison::kEqual;
  std::uint64_t value = 0;

  bool holds(std::uint64_t measured) const;
  /// Whether it has an upper bound, which that amount is above.
  bool isExceededBy(std::uint64_t amount) const;
  /// Whether nothing but 0 meets it.
  bool demandsNone() const { return holds(0) && isExceededBy(1); }
  /// "stall is 72ms; expected <= 50ms".
  std::string describe(std::uint64_t measured) const;
};

enum class Mode : std::uint8_t { kSim, kLive };

struct ExpectBlock {
  /// From the start of traffic, and inside `duration`. None means all of `duration`.
  std::optional<DurationRange> between{};
  std::vector<Expectation> expectations{};
  std::vector<Mode> modes{Mode::kSim, Mode::kLive};  ///< Those in which it is judged.
};

}  // namespace moonquake::harness
