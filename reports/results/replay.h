#pragma once

#include <optional>
#include <string>

#include "reports/results/results.h"

namespace moonquake::reports {

/// The text of a run's replay command on each side of its seed's digits.
struct ReplayParts {
  std::string before;
  std::string after;
};

/// Returns nothing if the command does not name the run's seed.
inline std::optional<ReplayParts> splitReplayAtSeed(const RunResult& run) {
  const std::string flag = " --seed ";
  const std::string seed = std::to_string(run.seed);
  const std::size_t at = run.replay.find(flag + seed);
  if (at == std::string::npos) return std::nullopt;
  return ReplayParts{run.replay.substr(0, at + flag.size()),
                     run.replay.substr(at + flag.size() + seed.size())};
}

}  // namespace moonquake::reports
