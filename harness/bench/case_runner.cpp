#include "harness/bench/case_runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kMaxSpreadBytes = 16 << 20;

/// Where requests share a buffer, one that is delivered hides any that are not. So a first batch
/// uses this layout, which gives each request its own buffer, up to kMaxSpreadBytes.
BufferLayout spreadLayout(const BenchCase& bench_case) {
  BufferLayout layout = bench_case.layout();
  layout.buffers =
      std::max(layout.buffers, std::min(bench_case.batch, kMaxSpreadBytes / layout.stride()));
  return layout;
}

TransportType transportOf(TransportChoice choice) {
  constexpr std::array kTransports = {TCP, SHM, RDMA, IOURING, UNSPEC};
  return kTransports[static_cast<std::size_t>(choice)];
}

}  // namespace

CaseRunner::CaseRunner(BenchNode& node, const std::string& target, const BenchCase& bench_case,
                       Duration warm_up)
    : node_(node),
      case_(bench_case),
      local_memory_(node, spreadLayout(bench_case).bytes(),
                    bench_case.transport == TransportChoice::kCuda),
      target_(bench_case.transport == TransportChoice::kFile
                  ? openFileTarget(node)
                  : openMemoryTarget(node, target, spreadLayout(bench_case),
                                     bench_case.transport == TransportChoice::kCuda)),
      batches_(batchesFor(bench_case.layout(), bench_case.batch)) {
  const BufferLayout spread = spreadLayout(bench_case);
  const auto first = batchesFor(spread, std::min(bench_case.batch, spread.buffers));
  fillBothEnds(spread);
  const UsedTransportDetector tracker(node.engine());
  for (const std::vector<Request>& requests : first) transfer(requests);
  via_ = tracker.usedTransport();
  if (const TransportType wanted = transportOf(bench_case.transport);
      wanted != UNSPEC && wanted != via_) {
    throw CaseSkipped(fmt::format("{} does not reach the target; the engine used {}",
                                  toString(wanted), toString(via_)));
  }
  verifyDestination(spread);

  BatchTimer().run(warm_up, 0, [&] { transfer(first[0]); });
  fillBothEnds(bench_case.layout());
  target_cpu_before_ = target_->cpuTime();
  tracker_.emplace(node.engine());
}

std::uint64_t CaseRunner::run(Duration time) {
  return case_.batch * timer_.run(time, batches_.size(), [this] {
    transfer(batches_[next_]);
    if (++next_ == batches_.size()) next_ = 0;
  });
}

CaseMeasurement CaseRunner::finish() {
  const Duration target_cpu = target_->cpuTime() - target_cpu_before_;
  if (const TransportType used = tracker_->usedTransport(); used != via_) {
    throw CaseFailed(fmt::format("requests left {} for {}", toString(via_), toString(used)));
  }
  verifyDestination(case_.layout());
  return {timer_.stats(case_, target_cpu), via_};
}

std::vector<std::vector<Request>> CaseRunner::batchesFor(const BufferLayout& layout,
                                                         std::uint64_t batch) const {
  const std::vector<BufferLayout::OffsetPair> pairs = layout.offsetPairs();
  std::vector<std::vector<Request>> batches((pairs.size() + batch - 1) / batch);
  for (std::uint64_t i = 0; i < batches.size() * batch; ++i) {
    const auto [from, to] = pairs[i % pairs.size()];
    batches[i / batch].push_back({.opcode = case_.op,
                                  .source = local_memory_.base() + (case_.isWrite() ? from : to),
                                  .target_id = target_->segment,
                                  .target_offset = target_->address + (case_.isWrite() ? to : from),
                                  .length = layout.size,
                                  .transport_hint = transportOf(case_.transport)});
  }
  return batches;
}

void CaseRunner::fillBothEnds(const BufferLayout& layout) {
  fillPattern(local_memory_, layout,
              case_.isWrite() ? BufferRole::kSource : BufferRole::kDestination);
  target_->fillPattern(layout, case_.isWrite() ? BufferRole::kDestination : BufferRole::kSource);
}

void CaseRunner::verifyDestination(const BufferLayout& layout) {
  if (case_.isWrite()) return target_->verifyPattern(layout);
  verifyPattern(local_memory_, layout);
}

void CaseRunner::transfer(const std::vector<Request>& requests) {
  throwIfError(node_.engine().transferSync(requests), "a transfer failed");
}

CaseMeasurement measureCase(BenchNode& node, const std::string& target, const BenchCase& bench_case,
                            Duration time) {
  CaseRunner runner(node, target, bench_case, warmUpTimeFor(time));
  runner.run(time);
  return runner.finish();
}

}  // namespace moonquake::bench
