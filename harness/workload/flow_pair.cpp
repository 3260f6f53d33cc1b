#include "harness/workload/flow_pair.h"

#include <algorithm>
#include <new>
#include <utility>

#include "harness/sim/named_random.h"
#include "harness/workload/workload_app.h"

namespace moonquake::harness {
namespace {

std::size_t checkedProduct(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 42;
  if (a > kMaxBytes || b > kMaxBytes / a) throw std::bad_alloc();
  return a * b;
}

}  // namespace

SlotLayout::SlotLayout(const Flow& flow)
    : capacity(flow.size.high),
      slot_bytes(Slot::bytesNeeded(checkedProduct(flow.size.high, 1)) + (flow.unaligned ? 1 : 0)),
      batch_bytes(checkedProduct(slot_bytes, flow.batch.high)),
      local_bytes(checkedProduct(batch_bytes, flow.inflight.high) + batch_bytes),
      served_bytes(checkedProduct(local_bytes, flow.op == FlowOp::kMixed ? 2 : 1)) {}

SlotLayout::ByteRange SlotLayout::slot(std::size_t task, bool packed) const {
  if (packed) return {task * capacity, Slot::kGuard + capacity};
  return {task * slot_bytes, slot_bytes};
}

WorkloadNode::WorkloadNode(SlotContext& context, NodeIndex node, std::size_t served_bytes,
                           std::size_t local_bytes)
    : index(node),
      settings(context.history.scenario(), node),
      capabilities(context.history.scenario().nodes[node].capabilities),
      memory(context.memory.map(node, served_bytes + local_bytes)),
      served_region(context, node, allocate(served_bytes)) {}

std::span<std::byte> WorkloadNode::allocate(std::size_t size) {
  return std::exchange(unused, unused.subspan(size)).first(size);
}

void WorkloadNode::keepUnregistered(bool keep) {
  keep_unregistered_depth += keep ? 1 : -1;
  if (keep && app != nullptr)
    app->post([this] {
      if (!app->stopping()) app->reregister();
    });
}

FlowPair::FlowPair(SlotContext& slot_context, FlowPairIndex flow_pair, WorkloadNode& from,
                   WorkloadNode& to, const Random& random, std::span<const TracedTask> traced)
    : context(slot_context),
      index(flow_pair),
      flow(context.history.scenario().flows[context.history.flowPairs()[flow_pair].flow]),
      source(from),
      target(to),
      layout(flow),
      local_memory(source.allocate(layout.local_bytes)),
      served_offset(target.served_allocated),
      slot_pool(target.slot_pools[context.history.flowPairs()[flow_pair].flow]),
      timing_random(sim::namedRandom(random, "timing")),
      shape_random(sim::namedRandom(random, "shapes")),
      start(context.history.trafficStart() + draw(timing_random, flow.start)),
      stop(context.history.healTime()),
      remaining_trace(traced) {
  if (!flow.replay.empty()) advanceTrace(0);
  if (flow.stop)
    stop = std::min(stop, context.history.trafficStart() + draw(timing_random, *flow.stop));
  FlowPairSpec& spec = context.history.flowPair(index);
  spec.start = start;
  spec.stop = stop;
  spec.trace = traced;
  target.served_allocated += layout.served_bytes;
  source.outgoing.push_back(this);
  target.incoming.push_back(this);
  if (flow.notify) target.notifying_pairs[std::to_string(index)] = this;
}

std::size_t FlowPair::nextRequestSize(std::size_t max_tasks) const {
  const auto next = remaining_trace.first(std::min(max_tasks, remaining_trace.size()));
  return std::ranges::count(next, next.front().request, &TracedTask::request);
}

void FlowPair::advanceTrace(std::size_t count) {
  remaining_trace = remaining_trace.subspan(count);
  next_tick = remaining_trace.empty() ? TimePoint::max() : start + remaining_trace.front().at;
}

BatchBuffers* FlowPair::findIdleBuffers() {
  const auto buffers = std::ranges::find_if(batch_buffers, &BatchBuffers::available);
  if (buffers != batch_buffers.end()) return &*buffers;
  if (batch_buffers.size() > flow.inflight.high) return nullptr;
  return &batch_buffers.emplace_back(*this, batch_buffers.size());
}

std::size_t FlowPair::batchesInFlight() const {
  return std::ranges::count_if(batch_buffers, &BatchBuffers::busy);
}

bool FlowPair::hadTrafficSince(TimePoint since) const {
  const bool outstanding =
      context.history.now() <= context.history.healTime() && batchesInFlight() > 0;
  return outstanding || blocked || last_traffic >= since;
}

bool FlowPair::hasOverdueBatch(TimePoint since) const {
  return since < stop && next_tick < std::min(context.history.now(), stop);
}

std::optional<std::uint64_t> FlowPair::taskMissingData(std::uint64_t batch) const {
  if (const auto ended = ended_missing_data.find(batch); ended != ended_missing_data.end()) {
    return ended->second;
  }
  const auto buffers = std::ranges::find(batch_buffers, batch, &BatchBuffers::number);
  return buffers == batch_buffers.end() ? std::nullopt : buffers->pendingTaskMissingData();
}

}  // namespace moonquake::harness
