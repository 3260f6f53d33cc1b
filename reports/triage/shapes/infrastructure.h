#pragma once

#include "reports/triage/sighting.h"

namespace moonquake::reports {

/// SIGKILL, whoever tells of it.
void describeKill(Sighting& sighting);

}  // namespace moonquake::reports
