#pragma once

#include "harness/campaign/campaign_summary.h"
#include "harness/cli/subcommand.h"

namespace moonquake::cli {

/// That of a command whose runs ended so.
inline int exitStatus(const Tally& tally) {
  using reports::Verdict;
  if (tally[Verdict::kFail] > 0) return kExitFailed;
  const bool proved = tally[Verdict::kInconclusive] == 0 && tally[Verdict::kPass] > 0;
  return proved ? kExitPassed : kExitInconclusive;
}

}  // namespace moonquake::cli
