#include "harness/run/timeline_recorder.h"

#include <algorithm>
#include <string>

namespace moonquake::harness {
namespace {

Duration roundUp(Duration time, Duration unit) { return (time + unit - Duration(1)) / unit * unit; }

// Whole ticks of the slowest flow that ticks often enough, or steady traffic would look ragged.
Duration bucketWidth(const Scenario& scenario) {
  Duration tick(1);
  for (const Flow& flow : scenario.flows) {
    if (flow.interval && flow.interval->high <= scenario.duration / 10) {
      tick = std::max(tick, flow.interval->high);
    }
  }
  constexpr auto kBuckets = static_cast<Duration::rep>(Recorder::kTrafficBuckets);
  return roundUp(roundUp(scenario.duration, Duration(kBuckets)) / kBuckets, tick);
}

std::vector<reports::Track> tracksOf(const std::map<std::string_view, SpanList>& lists) {
  std::vector<reports::Track> tracks;
  tracks.reserve(lists.size());
  for (const auto& [name, list] : lists) tracks.push_back({std::string(name), list.spans()});
  return tracks;
}

}  // namespace

Recorder::Recorder(History& history)
    : history_(history),
      lanes_(history.scenario().nodes.size(), {.down_since = now()}),
      traffic_(Duration(0), bucketWidth(history.scenario()), kTrafficBuckets),
      recovery_(history.scenario().duration, bucketWidth(history.scenario()), kRecoveryBuckets) {
  history.add(*this);
}

void Recorder::concluded(const Task& task) {
  const Duration time = std::max(since(task.ended), Duration(0));
  (task.ended < history_.healing() ? traffic_ : recovery_).add(time, task);
}

void Recorder::emitted(const EngineEvent& event) {
  // These come with every task, and the buckets show them.
  if (event.type == EventType::kTaskSubmitted || event.type == EventType::kNotificationSent) return;
  lanes_[event.node].events[toString(event.type)].add(now(), now());
}

void Recorder::started(NodeIndex node) { endDowntime(lanes_[node]); }

void Recorder::exited(NodeIndex node, const Holdings& /*left*/) {
  if (!settled_) lanes_[node].down_since = now();
}

void Recorder::endDowntime(Lane& lane) {
  if (lane.down_since && *lane.down_since < now()) lane.states["down"].add(*lane.down_since, now());
  lane.down_since.reset();
}

void Recorder::addSpells() {
  for (const Spell& spell : history_.spells()) {
    const Duration from = since(spell.begin);
    const Duration to = since(std::min(spell.end, history_.now()));
    Lane& lane = lanes_[spell.node];
    lane.faults[spell.fault->identity].add(from, to);
    if (spell.harm.kind == Harm::Kind::kFreeze) lane.states["frozen"].add(from, to);
  }
}

// The longest lists give way first, so that a rare event keeps its exact time.
void Recorder::shrinkLanes() {
  std::vector<SpanList*> lists;
  for (Lane& lane : lanes_) {
    for (auto* tracks : {&lane.states, &lane.faults, &lane.events}) {
      for (auto& [name, list] : *tracks) lists.push_back(&list);
    }
  }
  for (std::size_t most = SpanList::kCapacity; most > 0; most /= 2) {
    std::size_t total = 0;
    for (SpanList* list : lists) {
      list->shrinkTo(most);
      total += list->size();
    }
    if (total <= kMostSpans) return;
  }
}

void Recorder::report(reports::Timeline& timeline) {
  const Duration healing = history_.scenario().duration;
  timeline.start = toSeconds(since(TimePoint()));
  timeline.healing = toSeconds(healing);
  timeline.end = toSeconds(now());
  traffic_.appendTo(timeline.buckets, std::min(healing, now()));
  recovery_.appendTo(timeline.buckets, now());

  for (Lane& lane : lanes_) endDowntime(lane);
  addSpells();
  shrinkLanes();
  for (NodeIndex node = 0; node < lanes_.size(); ++node) {
    const Lane& lane = lanes_[node];
    timeline.lanes.push_back(
        {history_.name(node), tracksOf(lane.states), tracksOf(lane.faults), tracksOf(lane.events)});
  }
}

}  // namespace moonquake::harness
