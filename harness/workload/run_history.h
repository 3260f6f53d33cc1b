// What has happened in a run so far. It passes each fact on to the witnesses, remembers what a
// message may need, and puts it into words.
#pragma once

#include "harness/workload/history_records.h"
#include "harness/workload/run_observer.h"

#include <cstddef>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace moonquake::harness {

class History {
 public:
  using Clock = std::function<TimePoint()>;
  using Lag = std::function<Duration(TimePoint now)>;
  using Sink = std::function<void(std::string_view line)>;

  /// `origin` is when traffic starts. The timeline goes to `sink`, if there is one.
  History(const Scenario& scenario, Clock clock, TimePoint origin, Sink sink = nullptr,
          Lag lag = nullptr);

  const Scenario& scenario() const { return scenario_; }
  std::span<const LaneSpec> lanes() const { return lanes_; }
  LaneSpec& lane(LaneIndex lane) { return lanes_[lane]; }
  NodePair pairOf(LaneIndex lane) const { return lanes_[lane].pair; }
  TimePoint now() const { return clock_(); }
  /// How far that is behind the engines' clocks. In the simulator, never at all.
  Duration lag() const { return lag_ ? lag_(now()) : Duration(0); }
  bool onRealClock() const { return lag_ != nullptr; }
  TimePoint origin() const { return origin_; }
  /// When the node first starts, if no fault is in the way.
  TimePoint joining(NodeIndex node) const;
  /// When traffic and faults end.
  TimePoint healing() const { return origin_ + scenario_.duration; }

  /// The witness must stay for as long as anything is told.
  void add(Witness& witness) { witnesses_.push_back(&witness); }

  template <typename... Params, typename... Args>
  void tell(void (Witness::*fact)(Params...), const Args&... args) {
    if (closed_) return;
    for (Witness* witness : witnesses_) (witness->*fact)(args...);
  }
  /// Nothing that is seen from now on can be trusted, so the witnesses are told no more.
  void close() { closed_ = true; }
  bool closed() const { return closed_; }
  /// Remembers the task, and tells of its end.
  void end(const Task& task);
  /// Tells of a call that takes a callback, and returns its id.
  std::uint64_t call(NodeIndex node, std::string_view name);

  /// The reference lasts; set its `end` through it.
  Spell& begin(const Spell& spell) { return spells_.emplace_back(spell); }
  const std::deque<Spell>& spells() const { return spells_; }

  /// Adds a line to the timeline.
  void note(std::string_view who, std::string_view what);
  /// The timeline's last lines up to that time, oldest first, as far as they are remembered.
  std::vector<std::string> notesBefore(TimePoint time) const;

  const std::string& name(NodeIndex node) const { return scenario_.nodes[node].name; }
  /// "1.204000 s", from the start of traffic, as a scenario counts.
  std::string timeText(TimePoint time) const;
  /// "prefill -> decode".
  std::string laneText(LaneIndex lane) const;
  /// "task 212's bytes".
  std::string stampText(Stamp stamp) const;
  /// "decode slot 3 held task 212's bytes at offset 0".
  std::string damageText(const Damage& damage) const;
  /// A newline, then the task's route, its end and the faults that it met.
  std::string story(const Task& task) const;
  /// That of the stamp's task, if it has one and it is remembered; else nothing.
  std::string story(const std::optional<Stamp>& stamp) const;

 private:
  std::string spellsText(const Task& task) const;

  const Scenario& scenario_;
  Clock clock_;
  TimePoint origin_;
  Sink sink_;
  Lag lag_;
  std::vector<LaneSpec> lanes_;
  std::vector<Witness*> witnesses_;
  std::deque<Task> ended_;
  std::deque<Spell> spells_;
  std::deque<std::pair<TimePoint, std::string>> notes_;
  std::uint64_t calls_ = 0;
  bool closed_ = false;
};

}  // namespace moonquake::harness
