// What the inputs show to be untested. It is no failure, has no signature and is not recorded.
#pragma once

#include <set>
#include <string>

namespace moonquake::reports {

struct Caveats {
  std::set<std::string> gaps;        ///< Why a campaign is not a pass, though nothing failed.
  std::set<std::string> not_judged;  ///< Expectations that a verdict does not cover, by name.
};

}  // namespace moonquake::reports
