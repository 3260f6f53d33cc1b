#include "harness/actions/hook_chains.h"

namespace moonquake::harness {
namespace {

template <typename Hooks, typename Answer, typename Ask>
Answer firstOtherThan(Answer no_fault, const Hooks& hooks, Ask ask) {
  for (const auto& hook : hooks) {
    if (const Answer answer = ask(*hook); answer != no_fault) return answer;
  }
  return no_fault;
}

}  // namespace

bool TransportSeam::failInstall() {
  return firstOtherThan(false, hooks, [](auto& hook) { return hook.failInstall(); });
}

std::optional<std::size_t> TransportSeam::refuseSubmit(const std::vector<Request>& requests) {
  return firstOtherThan(std::optional<std::size_t>(), hooks,
                        [&](auto& hook) { return hook.refuseSubmit(requests); });
}

Duration TransportSeam::delaySubmit(const std::vector<Request>& requests) {
  Duration delay{};
  for (const auto& hook : hooks) delay += hook->delaySubmit(requests);
  return delay;
}

TransferStatusEnum TransportSeam::corruptStatus(const Request& request, TransferStatusEnum actual) {
  return firstOtherThan(actual, hooks,
                        [&](auto& hook) { return hook.corruptStatus(request, actual); });
}

int VerbsSeam::failCall(VerbsCall call, const VerbsSite& site) {
  return firstOtherThan(0, hooks, [&](auto& hook) { return hook.failCall(call, site); });
}

ibv_wc_status VerbsSeam::failWork(const ibv_send_wr& work, const VerbsSite& site) {
  return firstOtherThan(IBV_WC_SUCCESS, hooks,
                        [&](auto& hook) { return hook.failWork(work, site); });
}

std::optional<std::uint64_t> VerbsSeam::flipBit(const ibv_send_wr& work, const VerbsSite& site) {
  return firstOtherThan(std::optional<std::uint64_t>(), hooks,
                        [&](auto& hook) { return hook.flipBit(work, site); });
}

bool VerbsSeam::holdCompletion(const VerbsSite& site) {
  return firstOtherThan(false, hooks, [&](auto& hook) { return hook.holdCompletion(site); });
}

int StreamSeam::failCall(std::string_view call, Purpose purpose) const {
  return firstOtherThan(0, hooks, [&](auto& hook) { return hook(call, purpose); });
}

const std::shared_ptr<TransportSeam>& Seams::transport(TransportType type) {
  auto& seam = transports_[type];
  if (!seam) seam = std::make_shared<TransportSeam>();
  return seam;
}

}  // namespace moonquake::harness
