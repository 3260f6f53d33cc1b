#include "harness/bench/callers/caller.h"

namespace moonquake::bench {

std::unique_ptr<Caller> makePythonCaller() {
  throw CaseSkipped("this build has no Python package, or found no libpython");
}

}  // namespace moonquake::bench
