#include "harness/workload/run_history.h"

#include "engine/util/text/quantity.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace moonquake::harness {
namespace {

constexpr std::size_t kTasksRemembered = 8192;
constexpr std::size_t kNotesRemembered = 8192;
constexpr std::ptrdiff_t kNotesShown = 30;
constexpr std::size_t kSpellsNamed = 4;

std::string_view endText(const Task& task) {
  if (task.fate == Task::Fate::kFreed) return "freed";
  if (task.fate == Task::Fate::kKilled) return "lost with its node";
  return toString(task.status);
}

}  // namespace

bool Spell::touches(NodePair pair) const {
  if (node != pair.from && node != pair.to) return false;
  const NodeIndex other = node == pair.from ? pair.to : pair.from;
  return fault->peers.empty() || std::ranges::find(fault->peers, other) != fault->peers.end();
}

History::History(const Scenario& scenario, Clock clock, TimePoint origin, Sink sink, Lag lag)
    : scenario_(scenario),
      clock_(std::move(clock)),
      origin_(origin),
      sink_(std::move(sink)),
      lag_(std::move(lag)) {
  for (std::size_t flow = 0; flow < scenario.flows.size(); ++flow) {
    for (const NodePair pair : scenario.flows[flow].pairs) lanes_.push_back({flow, pair});
  }
}

TimePoint History::joining(NodeIndex node) const {
  const Duration start = std::min(scenario_.nodes[node].start, scenario_.duration);
  return start == Duration(0) ? TimePoint() : origin_ + start;
}

void History::end(const Task& task) {
  if (ended_.size() == kTasksRemembered) ended_.pop_front();
  ended_.push_back(task);
  tell(&Witness::ended, task);
}

std::uint64_t History::call(NodeIndex node, std::string_view name) {
  tell(&Witness::called, ++calls_, node, name);
  return calls_;
}

void History::note(std::string_view who, std::string_view what) {
  std::string line = fmt::format("{} {}: {}", timeText(now()), who, what);
  if (sink_) sink_(line);
  if (notes_.size() == kNotesRemembered) notes_.pop_front();
  notes_.emplace_back(now(), std::move(line));
}

std::vector<std::string> History::notesBefore(TimePoint time) const {
  const auto end =
      std::ranges::upper_bound(notes_, time, {}, [](auto& note) { return note.first; });
  std::vector<std::string> lines;
  for (auto note = end - std::min(end - notes_.begin(), kNotesShown); note != end; ++note) {
    lines.push_back(note->second);
  }
  return lines;
}

std::string History::timeText(TimePoint time) const {
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(time - origin_).count();
  const auto size = std::abs(micros);
  return fmt::format("{}{}.{:06} s", micros < 0 ? "-" : "", size / 1'000'000, size % 1'000'000);
}

std::string History::laneText(LaneIndex lane) const {
  const LaneSpec& spec = lanes_[lane];
  std::string text = fmt::format("{} -> {}", name(spec.pair.from), name(spec.pair.to));
  if (scenario_.flows.size() > 1) text += fmt::format(" (flow {})", spec.flow + 1);
  return text;
}

std::string History::stampText(Stamp stamp) const {
  if (stamp.kind == Stamp::Kind::kPayload) return fmt::format("task {}'s bytes", stamp.number);
  if (stamp.kind == Stamp::Kind::kScrub) {
    return fmt::format("what task {}'s local buffer was overwritten with", stamp.number);
  }
  if (stamp.owner >= scenario_.nodes.size()) return "unknown bytes";
  if (stamp.isReclaimed()) return fmt::format("what {} wrote after its fence", name(stamp.owner));
  if (stamp.isExpired()) return fmt::format("what {} wrote after a deadline", name(stamp.owner));
  if (stamp.kind == Stamp::Kind::kBlank) {
    return fmt::format("the filler of {}'s registration {}", name(stamp.owner), stamp.number);
  }
  return fmt::format("the poison of memory that {} had unregistered", name(stamp.owner));
}

std::string History::damageText(const Damage& damage) const {
  const Place& place = damage.place;
  std::string text = fmt::format(
      "{} {} {} held {} at offset {}", name(place.node), place.served ? "slot" : "local buffer",
      place.slot, damage.found ? stampText(*damage.found) : "damaged bytes", damage.offset);
  if (damage.shift != 0)
    text += fmt::format(" (meant for offset {})", damage.offset - damage.shift);
  return text;
}

std::string History::story(const Task& task) const {
  std::string text =
      fmt::format("\ntask {}: {}, {} of {}", task.number, laneText(task.lane),
                  task.op == Request::WRITE ? "write" : "read", text::formatSize(task.length));
  const TaskReport& report = task.report;
  if (report.transport != UNSPEC) text += fmt::format(" over {}", toString(report.transport));
  if (report.nic >= 0) text += fmt::format(" nic {}", report.nic);
  if (report.failovers > 0) text += fmt::format(" after failover {}", report.failovers);
  text += fmt::format(", submitted at {}", timeText(task.submitted));
  if (task.fate != Task::Fate::kPending) {
    text += fmt::format(", {} at {}", endText(task), timeText(task.ended));
  }
  if (task.fate == Task::Fate::kRead && !task.completed() &&
      report.reason != FailureReason::kNone) {
    text += fmt::format(" as {}", toString(report.reason));
  }
  return text + spellsText(task);
}

std::string History::story(const std::optional<Stamp>& stamp) const {
  if (!stamp || (stamp->kind != Stamp::Kind::kPayload && stamp->kind != Stamp::Kind::kScrub)) {
    return "";
  }
  const auto task = std::ranges::find_if(ended_, [&](const Task& ended) {
    return ended.lane == stamp->owner && ended.number == stamp->number;
  });
  return task == ended_.end() ? "" : story(*task);
}

std::string History::spellsText(const Task& task) const {
  const TimePoint end = task.fate == Task::Fate::kPending ? now() : task.ended;
  std::string text;
  std::size_t named = 0;
  for (const Spell& spell : spells_) {
    if (!spell.touches(pairOf(task.lane)) || !spell.overlaps(task.submitted, end)) continue;
    if (named == kSpellsNamed) return text + " and more";
    text += fmt::format("{} {} on {} ({}", named++ == 0 ? ", during" : " and",
                        spell.fault->action->name, name(spell.node), timeText(spell.begin));
    if (spell.end == TimePoint::max()) {
      text += " on";
    } else if (spell.end != spell.begin) {
      text += " to " + timeText(spell.end);
    }
    text += ")";
  }
  return text;
}

}  // namespace moonquake::harness
