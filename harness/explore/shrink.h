// Cuts a failing scenario down for as long as it fails in the same way.
#pragma once

#include <cstdint>
#include <functional>

#include "harness/explore/trials.h"
#include "harness/explore/yaml_tree.h"

namespace moonquake::explore {

struct Shrunk {
  Draft scenario;    ///< With the seed on which it fails.
  reports::Run run;  ///< Its failure.
  std::uint64_t trials = 0;
  bool finished = false;  ///< No cut is left that keeps the failure.
};

/// `failure` is the run of the scenario's own seed. The result depends on neither the number of
/// jobs nor the machine, unless `go_on` has said no; that is asked several times a second.
Shrunk shrink(const Bench& bench, Draft scenario, reports::Run failure,
              const std::function<bool()>& go_on);

}  // namespace moonquake::explore
