#include "harness/bench/case_runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/bench/case_errors.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kMostBytesApart = 16 << 20;

/// Where requests share a buffer, one that lands hides any that do not. So a first batch gives each
/// its own.
Layout spreadOut(const Case& what) {
  Layout layout = what.layout();
  layout.buffers =
      std::max(layout.buffers, std::min(what.batch, kMostBytesApart / layout.stride()));
  return layout;
}

TransportType transportOf(Path path) {
  constexpr std::array kTransports = {TCP, SHM, RDMA, IOURING, UNSPEC};
  return kTransports[static_cast<std::size_t>(path)];
}

}  // namespace

Trial::Trial(Node& node, const std::string& target, const Case& what, Duration warm_up)
    : node_(node),
      case_(what),
      near_(node, spreadOut(what).bytes(), what.path == Path::kCuda),
      far_(what.path == Path::kFile
               ? makeFileEnd(node)
               : borrowMemory(node, target, spreadOut(what), what.path == Path::kCuda)),
      batches_(batchesFor(what.layout(), what.batch)) {
  const Layout apart = spreadOut(what);
  const auto first = batchesFor(apart, std::min(what.batch, apart.buffers));
  paintBoth(apart);
  const Tracker tracker(node.engine());
  for (const std::vector<Request>& requests : first) transfer(requests);
  via_ = tracker.carrier();
  if (const TransportType wanted = transportOf(what.path); wanted != UNSPEC && wanted != via_) {
    throw Skip(fmt::format("{} does not reach the target; the engine used {}", toString(wanted),
                           toString(via_)));
  }
  verifyDestination(apart);

  Meter().run(warm_up, 0, [&] { transfer(first[0]); });
  paintBoth(what.layout());
  target_cpu_before_ = far_->cpuTime();
  tracker_.emplace(node.engine());
}

std::uint64_t Trial::run(Duration time) {
  return case_.batch * meter_.run(time, batches_.size(), [this] {
    transfer(batches_[next_]);
    if (++next_ == batches_.size()) next_ = 0;
  });
}

Measured Trial::finish() {
  const Duration target_cpu = far_->cpuTime() - target_cpu_before_;
  if (const TransportType carrier = tracker_->carrier(); carrier != via_) {
    throw Broken(fmt::format("requests left {} for {}", toString(via_), toString(carrier)));
  }
  verifyDestination(case_.layout());
  return {meter_.figures(case_, target_cpu), via_};
}

std::vector<std::vector<Request>> Trial::batchesFor(const Layout& layout,
                                                    std::uint64_t batch) const {
  const std::vector<Layout::Move> moves = layout.moves();
  std::vector<std::vector<Request>> batches((moves.size() + batch - 1) / batch);
  for (std::uint64_t i = 0; i < batches.size() * batch; ++i) {
    const auto [from, to] = moves[i % moves.size()];
    batches[i / batch].push_back({.opcode = case_.op,
                                  .source = near_.base() + (case_.writes() ? from : to),
                                  .target_id = far_->segment,
                                  .target_offset = far_->address + (case_.writes() ? to : from),
                                  .length = layout.size,
                                  .transport_hint = transportOf(case_.path)});
  }
  return batches;
}

void Trial::paintBoth(const Layout& layout) {
  paint(near_, layout, case_.writes() ? Role::kSource : Role::kDestination);
  far_->paint(layout, case_.writes() ? Role::kDestination : Role::kSource);
}

void Trial::verifyDestination(const Layout& layout) {
  if (case_.writes()) return far_->verify(layout);
  verify(near_, layout);
}

void Trial::transfer(const std::vector<Request>& requests) {
  insist(node_.engine().transferSync(requests), "a transfer failed");
}

Measured measure(Node& node, const std::string& target, const Case& what, Duration time) {
  Trial trial(node, target, what, warmUpFor(time));
  trial.run(time);
  return trial.finish();
}

}  // namespace moonquake::bench
