#include "harness/actions/hook_chains.h"

namespace moonquake::harness {
namespace {

template <typename Hooks, typename Result, typename Call>
Result firstFault(Result no_fault, const Hooks& hooks, Call call_hook) {
  for (const auto& hook : hooks) {
    if (const Result result = call_hook(*hook); result != no_fault) return result;
  }
  return no_fault;
}

}  // namespace

bool TransportHookChain::failInstall() {
  return firstFault(false, hooks, [](auto& hook) { return hook.failInstall(); });
}

std::optional<std::size_t> TransportHookChain::refuseSubmit(const std::vector<Request>& requests) {
  return firstFault(std::optional<std::size_t>(), hooks,
                    [&](auto& hook) { return hook.refuseSubmit(requests); });
}

Duration TransportHookChain::delaySubmit(const std::vector<Request>& requests) {
  Duration delay{};
  for (const auto& hook : hooks) delay += hook->delaySubmit(requests);
  return delay;
}

TransferStatusEnum TransportHookChain::corruptStatus(const Request& request,
                                                     TransferStatusEnum actual) {
  return firstFault(actual, hooks, [&](auto& hook) { return hook.corruptStatus(request, actual); });
}

int VerbsHookChain::failCall(VerbsCall call, const VerbsSite& site) {
  return firstFault(0, hooks, [&](auto& hook) { return hook.failCall(call, site); });
}

ibv_wc_status VerbsHookChain::failWork(const ibv_send_wr& wr, const VerbsSite& site) {
  return firstFault(IBV_WC_SUCCESS, hooks, [&](auto& hook) { return hook.failWork(wr, site); });
}

std::optional<std::uint64_t> VerbsHookChain::flipBit(const ibv_send_wr& wr, const VerbsSite& site) {
  return firstFault(std::optional<std::uint64_t>(), hooks,
                    [&](auto& hook) { return hook.flipBit(wr, site); });
}

rpc::QueryMask VerbsHookChain::queries() const {
  rpc::QueryMask mask = 0;
  for (const auto& hook : hooks) mask |= hook->queries();
  return mask;
}

bool VerbsHookChain::holdCompletion(const VerbsSite& site) {
  return firstFault(false, hooks, [&](auto& hook) { return hook.holdCompletion(site); });
}

Duration VerbsHookChain::delayCall(VerbsCall call, const VerbsSite& site) {
  Duration delay{};
  for (const auto& hook : hooks) delay += hook->delayCall(call, site);
  return delay;
}

int StreamHookChain::failCall(std::string_view call, Purpose purpose) const {
  return firstFault(0, hooks, [&](auto& hook) { return hook(call, purpose); });
}

const std::shared_ptr<TransportHookChain>& NodeFaultHooks::transport(TransportType type) {
  auto& chain = transports_[type];
  if (!chain) chain = std::make_shared<TransportHookChain>();
  return chain;
}

}  // namespace moonquake::harness
