#include "harness/run/timeline_recorder.h"

#include <algorithm>
#include <string>
#include <utility>

namespace moonquake::harness {

void BoundedSpanList::add(Duration from, Duration to) {
  append({from, to, 1});
  shrinkTo(kCapacity);
}

void BoundedSpanList::shrinkTo(std::size_t size) {
  while (spans_.size() > size) {
    merge_gap_ = std::max<Duration>(2 * merge_gap_, std::chrono::microseconds(1));
    for (const CountedSpan& span : std::exchange(spans_, {})) append(span);
  }
}

void BoundedSpanList::append(const CountedSpan& span) {
  if (spans_.empty() || span.from - spans_.back().to > merge_gap_) return spans_.push_back(span);
  spans_.back().to = std::max(spans_.back().to, span.to);
  spans_.back().count += span.count;
}

std::vector<reports::TimelineSpan> BoundedSpanList::spans() const {
  std::vector<reports::TimelineSpan> spans;
  spans.reserve(spans_.size());
  for (const CountedSpan& span : spans_) {
    spans.push_back({toSeconds(span.from), toSeconds(span.to), span.count});
  }
  return spans;
}

void ThroughputBuckets::BucketTotals::add(const BucketTotals& other) {
  completed += other.completed;
  failed += other.failed;
  bytes += other.bytes;
  total_ns += other.total_ns;
  max_latency = std::max(max_latency, other.max_latency);
}

void ThroughputBuckets::add(Duration time, const TaskRecord& ended) {
  const Duration latency = ended.ended - ended.submitted;
  if (ended.completed()) {
    at(time).add({.completed = 1,
                  .bytes = ended.length,
                  .total_ns = static_cast<double>(latency.count()),
                  .max_latency = latency});
  } else if (!ended.source_stopped) {
    at(time).add({.failed = 1});
  }
}

ThroughputBuckets::BucketTotals& ThroughputBuckets::at(Duration time) {
  const auto index = [&] { return static_cast<std::size_t>((time - from_) / width_); };
  while (index() >= max_buckets_) {
    width_ *= 2;
    const std::vector<BucketTotals> narrow =
        std::exchange(totals_, std::vector<BucketTotals>((totals_.size() + 1) / 2));
    for (std::size_t i = 0; i < narrow.size(); ++i) totals_[i / 2].add(narrow[i]);
  }
  totals_.resize(std::max(totals_.size(), index() + 1));
  return totals_[index()];
}

void ThroughputBuckets::appendTo(std::vector<reports::TrafficBucket>& buckets, Duration to) {
  if (to <= from_) return;
  // A task that ended exactly at `to` may have opened a bucket of zero width.
  BucketTotals& last = at(to - Duration(1));
  if (&last != &totals_.back()) {
    last.add(totals_.back());
    totals_.pop_back();
  }
  Duration edge = from_;
  for (const BucketTotals& totals : totals_) {
    edge = std::min(edge + width_, to);
    const double mean_ns = totals.total_ns / std::max(static_cast<double>(totals.completed), 1.0);
    buckets.push_back({.to = toSeconds(edge),
                       .completed = totals.completed,
                       .failed = totals.failed,
                       .bytes = totals.bytes,
                       .mean_ns = static_cast<std::uint64_t>(mean_ns),
                       .max_ns = static_cast<std::uint64_t>(totals.max_latency.count())});
  }
}

namespace {

Duration roundUp(Duration time, Duration unit) { return (time + unit - Duration(1)) / unit * unit; }

// The width is a whole number of ticks of the slowest flow that ticks at least ten times. Otherwise
// steady traffic would look uneven.
Duration bucketWidth(const Scenario& scenario) {
  Duration tick(1);
  for (const Flow& flow : scenario.flows) {
    if (flow.interval && flow.interval->high <= scenario.duration / 10) {
      tick = std::max(tick, flow.interval->high);
    }
  }
  constexpr auto kBuckets = static_cast<Duration::rep>(TimelineRecorder::kTrafficBuckets);
  return roundUp(roundUp(scenario.duration, Duration(kBuckets)) / kBuckets, tick);
}

std::vector<reports::TimelineTrack> tracksOf(
    const std::map<std::string_view, BoundedSpanList>& lists) {
  std::vector<reports::TimelineTrack> tracks;
  tracks.reserve(lists.size());
  for (const auto& [name, list] : lists) tracks.push_back({std::string(name), list.spans()});
  return tracks;
}

}  // namespace

TimelineRecorder::TimelineRecorder(RunHistory& history)
    : history_(history),
      nodes_(history.scenario().nodes.size(), {.down_since = now()}),
      traffic_(Duration(0), bucketWidth(history.scenario()), kTrafficBuckets),
      recovery_(history.scenario().duration, bucketWidth(history.scenario()), kRecoveryBuckets) {
  history.addObserver(*this);
}

void TimelineRecorder::onTaskOutcome(const TaskRecord& task) {
  const Duration time = std::max(since(task.ended), Duration(0));
  (task.ended < history_.healTime() ? traffic_ : recovery_).add(time, task);
}

void TimelineRecorder::onEngineEvent(const EngineEvent& event) {
  if (event.isPerTask()) return;  // The buckets already show the tasks.
  nodes_[event.node].events[toString(event.type)].add(now(), now());
}

void TimelineRecorder::onNodeStarted(NodeIndex node) { endDowntime(nodes_[node]); }

void TimelineRecorder::onNodeExited(NodeIndex node, const NodeResourceCounts& /*left*/) {
  if (!recovery_ended_) nodes_[node].down_since = now();
}

void TimelineRecorder::endDowntime(NodeTracks& tracks) {
  if (tracks.down_since && *tracks.down_since < now())
    tracks.states["down"].add(*tracks.down_since, now());
  tracks.down_since.reset();
}

void TimelineRecorder::addFaultIntervals() {
  for (const FaultInterval& interval : history_.faultIntervals()) {
    const Duration from = since(interval.begin);
    const Duration to = since(std::min(interval.end, history_.now()));
    NodeTracks& tracks = nodes_[interval.node];
    tracks.faults[interval.fault->identity].add(from, to);
    if (interval.impact.kind == FaultImpact::Kind::kFreeze) tracks.states["frozen"].add(from, to);
  }
}

// The longest lists are merged first, so that a rare event keeps its exact time.
void TimelineRecorder::shrinkTracks() {
  std::vector<BoundedSpanList*> lists;
  for (NodeTracks& node_tracks : nodes_) {
    for (auto* tracks : {&node_tracks.states, &node_tracks.faults, &node_tracks.events}) {
      for (auto& [name, list] : *tracks) lists.push_back(&list);
    }
  }
  for (std::size_t max_spans = BoundedSpanList::kCapacity; max_spans > 0; max_spans /= 2) {
    std::size_t total = 0;
    for (BoundedSpanList* list : lists) {
      list->shrinkTo(max_spans);
      total += list->size();
    }
    if (total <= kMaxSpans) return;
  }
}

void TimelineRecorder::report(reports::Timeline& timeline) {
  const Duration heal_time = history_.scenario().duration;
  timeline.start = toSeconds(since(TimePoint()));
  timeline.healing = toSeconds(heal_time);
  timeline.end = toSeconds(now());
  traffic_.appendTo(timeline.buckets, std::min(heal_time, now()));
  recovery_.appendTo(timeline.buckets, now());

  for (NodeTracks& tracks : nodes_) endDowntime(tracks);
  addFaultIntervals();
  shrinkTracks();
  for (NodeIndex node = 0; node < nodes_.size(); ++node) {
    const NodeTracks& tracks = nodes_[node];
    timeline.lanes.push_back({history_.name(node), tracksOf(tracks.states), tracksOf(tracks.faults),
                              tracksOf(tracks.events)});
  }
}

}  // namespace moonquake::harness
