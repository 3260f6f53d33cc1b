// The whole table, and how one of its cases is run.
#pragma once

#include <stdexcept>
#include <string>

#include "faultproxy/soft_rdma/conformance/object_cases.h"
#include "faultproxy/soft_rdma/conformance/queue_cases.h"
#include "faultproxy/soft_rdma/conformance/transfer_cases.h"

namespace moonquake::soft::testing {

inline Cases allCases() {
  Cases all;
  for (const Cases& group :
       {happyCases(), accessCases("write", kWrite, IBV_ACCESS_REMOTE_WRITE),
        accessCases("read", kRead, IBV_ACCESS_REMOTE_READ), failureCases(), postingCases(),
        teardownCases(), fullQueueCases(), registrationCases(), modificationCases()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

inline std::string outcomeOn(const Devices& devices, const Case& test) {
  try {
    Rig rig(devices, test.settings);
    return test.run(rig);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace moonquake::soft::testing
