// The names of the calls that can be made to fail.
#include <moonquake/fault_verbs.h>

#include <array>

namespace moonquake {
namespace {

/// In the order of VerbsCall.
constexpr auto kNames = std::to_array<std::string_view>(
    {"open_device", "query_device", "query_port", "query_gid", "alloc_pd", "reg_mr", "create_cq",
     "poll_cq", "req_notify_cq", "create_qp", "modify_qp", "query_qp", "post_send", "post_recv",
     "get_async_event", "dereg_mr", "destroy_qp"});
static_assert(kNames.size() == static_cast<std::size_t>(VerbsCall::kDestroyQp) + 1);

}  // namespace

std::string_view toString(VerbsCall call) { return kNames.at(static_cast<std::size_t>(call)); }

std::vector<VerbsCall> verbsCalls() {
  std::vector<VerbsCall> calls(kNames.size());
  for (std::size_t i = 0; i < calls.size(); ++i) calls[i] = static_cast<VerbsCall>(i);
  return calls;
}

}  // namespace moonquake
