#pragma once

#include "harness/campaign/campaign_summary.h"
#include "harness/cli/subcommand.h"

namespace moonquake::cli {

/// Returns the exit status of a command whose runs ended with these verdicts.
inline int exitStatus(const campaign::VerdictCounts& counts) {
  using reports::Verdict;
  if (counts[Verdict::kFail] > 0) return kExitFailed;
  const bool passed = counts[Verdict::kInconclusive] == 0 && counts[Verdict::kPass] > 0;
  return passed ? kExitPassed : kExitInconclusive;
}

}  // namespace moonquake::cli
