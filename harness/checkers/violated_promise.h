// Stray bytes break one of three promises, and what they are and where they lie says which.
#pragma once

#include "harness/scenario/expect.h"
#include "harness/workload/history_records.h"

#include <optional>

namespace moonquake::harness {

inline bool is(const std::optional<Stamp>& stamp, Stamp::Kind kind) {
  return stamp && stamp->kind == kind;
}

/// Whether the bytes came from a local buffer of a lane that uses the slot, and lie where they were
/// sent.
inline bool isLanesOwn(const Damage& damage) {
  return (is(damage.found, Stamp::Kind::kPayload) || is(damage.found, Stamp::Kind::kScrub)) &&
         (damage.place.shared || damage.found->owner == damage.place.lane) && damage.shift == 0;
}

/// What cannot be shown to be a late task is put down to containment.
inline Promise blame(const Damage& damage) {
  using enum Stamp::Kind;
  if (is(damage.expected, kPoison) || is(damage.found, kPoison)) return Promise::kContainment;
  if (!damage.place.served) {
    const bool reused = is(damage.expected, kScrub) && !damage.beside;
    return reused ? Promise::kFinality : Promise::kContainment;
  }
  if (!isLanesOwn(damage)) return Promise::kContainment;
  // Past the end of a local buffer's payload lies an earlier scrub, which an overrun copies.
  if (is(damage.found, kScrub)) return damage.beside ? Promise::kContainment : Promise::kFinality;
  const bool new_registration = is(damage.expected, kBlank) && !damage.expected->isReclaimed() &&
                                !damage.expected->isExpired();
  return new_registration ? Promise::kFreshness : Promise::kFinality;
}

}  // namespace moonquake::harness
