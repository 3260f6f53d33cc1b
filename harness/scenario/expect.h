// What a scenario requires of a run: the engine's promises, and the scenario's own `expect` blocks.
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

/// The engine's nine promises, and `expect` for a scenario's own expectations.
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

/// A quantity that an `expect` block can constrain.
enum class ExpectMetric : std::uint8_t {
  kSubmitted,
  kCompleted,
  kBytes,
  kFailed,
  kUnsent,
  kStall,  ///< It is measured in nanoseconds.
  kFailovers,
  kConnects,
  kQps,
  kFds,
  kMemoryGrowth,  ///< It is measured in bytes.
  kFdGrowth,
  kQpGrowth,
  kLatency,  ///< It is measured in nanoseconds.
  kFailedBatches,
  kFailedNotifications,
  kRefused,
  kFallbacks,
};

enum class Comparison : std::uint8_t { kEqual, kNotEqual, kLess, kAtMost, kGreater, kAtLeast };

/// One key of an `expect` block: a metric, and the comparison that it must satisfy.
struct Expectation {
  std::string key;  ///< The key as written, such as "failed/stale".
  ExpectMetric metric = ExpectMetric::kCompleted;
  TransportType transport = UNSPEC;             ///< Restricts kBytes to one transport.
  FailureReason reason = FailureReason::kNone;  ///< Restricts kFailed to one reason.
  Comparison comparison = Comparison::kEqual;
  std::uint64_t value = 0;

  bool isMetBy(std::uint64_t measured) const;
  /// Whether the expectation has an upper bound, and `amount` is above it.
  bool isExceededBy(std::uint64_t amount) const;
  /// Whether only 0 meets the expectation.
  bool requiresZero() const { return isMetBy(0) && isExceededBy(1); }
  /// Returns a text such as "stall is 72ms; expected <= 50ms".
  std::string describe(std::uint64_t measured) const;
};

enum class RunMode : std::uint8_t { kSim, kLive, kLockstep };

/// Returns whether a `modes` list covers `mode`. What holds for real processes holds for them in
/// lockstep too, so `live` covers both.
bool includesMode(const std::vector<RunMode>& modes, RunMode mode);

struct ExpectBlock {
  /// The measurement window, counted from the start of traffic. It lies within `duration`, and none
  /// means all of `duration`.
  std::optional<DurationRange> between{};
  std::vector<Expectation> expectations{};
  /// The modes in which the block is checked.
  std::vector<RunMode> modes{RunMode::kSim, RunMode::kLive};
};

}  // namespace moonquake::harness
