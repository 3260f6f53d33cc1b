#include "harness/actions/verbs_queries.h"

#include <moonquake/verbs.h>

#include <string_view>

#include "harness/actions/action.h"
#include "harness/actions/network_faults.h"

namespace moonquake::harness {

rpc::QueryMask queryMaskOf(const Fault& fault) {
  const auto is = [&](std::string_view name) { return fault.action->name == name; };
  if (is("wc_error")) return rpc::kFailWorkQuery;
  if (is("verbs_delay")) return rpc::kDelayCallQuery;
  if (is("bit_flip")) return rpc::kFlipBitQuery;
  if (holdsCompletions(fault)) return rpc::kHoldCompletionQuery;
  for (const VerbsCall call : verbsCalls()) {
    if ((is("zero_qp") && call == VerbsCall::kCreateQp) ||
        (is("verbs_fail") && fault.values.word("call") == toString(call))) {
      return rpc::failCallQuery(call);
    }
  }
  return 0;
}

}  // namespace moonquake::harness
