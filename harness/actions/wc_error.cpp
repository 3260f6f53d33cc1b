#include "harness/actions/fault_hook.h"
#include "harness/actions/keywords.h"

namespace moonquake::harness {
namespace {

constexpr auto kCompletionStatuses = std::to_array<Keyword<ibv_wc_status>>({
    {"loc_len_err", IBV_WC_LOC_LEN_ERR},
    {"loc_qp_op_err", IBV_WC_LOC_QP_OP_ERR},
    {"loc_prot_err", IBV_WC_LOC_PROT_ERR},
    {"wr_flush_err", IBV_WC_WR_FLUSH_ERR},
    {"mw_bind_err", IBV_WC_MW_BIND_ERR},
    {"bad_resp_err", IBV_WC_BAD_RESP_ERR},
    {"loc_access_err", IBV_WC_LOC_ACCESS_ERR},
    {"rem_inv_req_err", IBV_WC_REM_INV_REQ_ERR},
    {"rem_access_err", IBV_WC_REM_ACCESS_ERR},
    {"rem_op_err", IBV_WC_REM_OP_ERR},
    {"retry_exc_err", IBV_WC_RETRY_EXC_ERR},
    {"rnr_retry_exc_err", IBV_WC_RNR_RETRY_EXC_ERR},
    {"rem_abort_err", IBV_WC_REM_ABORT_ERR},
    {"fatal_err", IBV_WC_FATAL_ERR},
    {"resp_timeout_err", IBV_WC_RESP_TIMEOUT_ERR},
    {"general_err", IBV_WC_GENERAL_ERR},
});

struct WcErrorHook : VerbsFaultHook {
  using VerbsFaultHook::VerbsFaultHook;

  ibv_wc_status failWork(const ibv_send_wr& /*wr*/, const VerbsSite& site) override {
    return tryHit(site) ? keywordValue(kCompletionStatuses, values().word("status"))
                        : IBV_WC_SUCCESS;
  }
};

}  // namespace

FaultAction wcErrorAction() {
  return {.spec = {.name = "wc_error",
                   .help = "A work request fails, and its QP goes to the error state.",
                   .kind = ActionKind::kOperations,
                   .scope = {.nic = true, .peer = true},
                   .keys = {{.name = "status",
                             .type = ValueType::kWord,
                             .default_value = "retry_exc_err",
                             .help = "The status of the work completion.",
                             .words = keywordNames(kCompletionStatuses)}}},
          .impact = rdmaErrorImpact,
          .activate = installVerbsHook<WcErrorHook>};
}

}  // namespace moonquake::harness
