#include "harness/run/run_scenario.h"

#include "engine/util/text/quantity.h"
#include "harness/actions/fault_schedule.h"
#include "harness/run/checker_suite.h"
#include "harness/run/scorecard.h"
#include "harness/run/timeline_recorder.h"
#include "harness/workload/promise_time_bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <new>
#include <optional>
#include <set>
#include <utility>

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCountEvery = 100ms;
constexpr Duration kShutdownTime = 1s;
constexpr std::uint64_t kLivelockEvents = 1'000'000;

// Time for the last probe, and for every task that is in flight, to reach its deadline.
Duration longestRecovery(const Scenario& scenario) {
  Duration timeout{};
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    timeout = std::max(timeout, Tuning(scenario, node).transfer_timeout);
  }
  for (const Flow& flow : scenario.flows) {
    if (flow.timeout) timeout = std::max(timeout, flow.timeout->high);
  }
  return 2 * (kRecoveryTime + timeout + 2 * kGrace) + queueingTime(scenario);
}

class Proceedings : Witness {
 public:
  Proceedings(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
              const Venue& venue);

  void perform();
  reports::Run report(const Jury::Simulated& simulated);
  /// Null if the run was given up.
  const Jury* jury() const { return given_up_ ? nullptr : &jury_; }
  std::uint64_t bytesSubmitted() const { return bytes_; }

 private:
  sim::RoomOptions roomOptions(std::uint64_t seed);
  void start();
  void heal();
  void recover();
  void shutDown();
  void countNodes();
  void runUntil(TimePoint limit);
  void waitFor(TimePoint limit, const std::function<bool()>& done);
  std::string exceededBudget();
  std::string unfiredFault() const;

  void submitted(const Task& task) override { bytes_ += task.length; }
  void ended(const Task& task) override;
  void called(std::uint64_t id, NodeIndex node, std::string_view call) override;
  void calledBack(std::uint64_t id) override { library_calls_.erase(id); }

  const Scenario& scenario_;
  const RunOptions& options_;
  Duration start_up_;
  sim::Room room_;
  History history_;
  Jury jury_;
  Recorder recorder_;
  std::unique_ptr<Witness> guest_;
  Workload workload_;
  std::deque<Schedule> schedules_;
  std::unique_ptr<Stage> stage_;
  sim::Alarm census_;
  std::uint64_t bytes_ = 0;
  /// Made before the faults ended, and unanswered. A library may go on serving its peers while it
  /// shuts down or unregisters, so the workload's rest does not show that those are over.
  std::set<std::uint64_t> library_calls_;
  bool given_up_ = false;
};

Proceedings::Proceedings(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
                         const Venue& venue)
    : scenario_(scenario),
      options_(options),
      start_up_(venue.start_up),
      room_(roomOptions(seed)),
      history_(
          scenario, [this] { return room_.now(); }, TimePoint(start_up_), options.on_event,
          venue.lag),
      jury_(history_, venue.mode),
      recorder_(history_),
      guest_(options.make_witness ? options.make_witness(history_) : nullptr),
      workload_(history_, venue.memory, seed, options.max_memory_bytes,
                [this](TimePoint when, Closure action) {
                  room_.scheduler().at(when, sim::Priority::kLast, std::move(action));
                }),
      stage_(venue.make_stage({room_, history_, workload_, options})),
      census_(room_.scheduler(), sim::Priority::kLast, [this] {
        countNodes();
        census_.arm(room_.now() + kCountEvery);
      }) {
  if (options.on_trace) room_.trace().writeTo(options.on_trace);
  history_.add(*this);
  if (guest_) history_.add(*guest_);
  for (const Fault& fault : scenario.faults) {
    history_.add(schedules_.emplace_back(fault, seed, history_, *stage_));
  }
}

sim::RoomOptions Proceedings::roomOptions(std::uint64_t seed) {
  sim::RoomOptions room{.seed = seed,
                        .bits_per_second = scenario_.network.bits_per_second,
                        .latency = scenario_.network.latency,
                        .socket_buffer = scenario_.network.socket_buffer};
  if (!options_.on_log) return room;
  room.log = [this](TimePoint time, std::string_view host, LogLevel level, std::string_view line) {
    options_.on_log(
        fmt::format("{} {}: {}: {}", history_.timeText(time), host, levelName(level), line));
  };
  return room;
}

void Proceedings::perform() {
  start();
  runUntil(history_.healing());
  recover();
  shutDown();
}

reports::Run Proceedings::report(const Jury::Simulated& simulated) {
  reports::Run run;
  stage_->report(run);
  for (const std::string& reason : {exceededBudget(), unfiredFault()}) {
    if (run.reason.empty()) run.reason = reason;
  }
  jury_.report(run, !given_up_, simulated);
  recorder_.report(run.timeline);
  for (const Schedule& schedule : schedules_) {
    run.faults.push_back(
        {std::string(schedule.fault().action->name), schedule.fired(), schedule.tally().hits});
  }
  if (hasLibrary(scenario_)) score(scenario_, !given_up_, run);
  run.simulated_seconds = std::chrono::duration<double>(room_.now().time_since_epoch()).count();
  return run;
}

void Proceedings::start() {
  for (const TimePoint closing : jury_.closings()) stage_->at(closing, [this] { countNodes(); });
  stage_->at(history_.origin(), [this] { history_.note("run", "traffic starts"); });
  stage_->at(history_.healing(), [this] { heal(); });
  census_.arm(history_.origin() + kCountEvery / 2);

  for (Schedule& schedule : schedules_) schedule.start();
  for (NodeIndex node = 0; node < scenario_.nodes.size(); ++node) {
    stage_->at(history_.joining(node), [this, node] { stage_->bringUp(node); });
  }
}

void Proceedings::heal() {
  history_.note("run", "traffic and faults end");
  for (Schedule& schedule : schedules_) schedule.heal();
}

void Proceedings::recover() {
  // What a fault has delayed gets time to arrive, and to be found where it should not be.
  Duration lingering{};
  for (const Spell& spell : history_.spells()) lingering = std::max(lingering, spell.harm.lingers);
  waitFor(history_.healing() + lingering + longestRecovery(scenario_),
          [this] { return workload_.atRest() && library_calls_.empty(); });
  runUntil(std::max(room_.now(), history_.healing() + lingering) + start_up_ + 10ms);
  workload_.audit();
  countNodes();
  if (!given_up_) history_.tell(&Witness::settled);
}

void Proceedings::shutDown() {
  for (Schedule& schedule : schedules_) schedule.heal();
  if (!given_up_) {
    history_.note("run", "the nodes shut down");
    for (Node* node : stage_->nodes()) node->takeDown(Exit::kStop);
    // A library may take its time. If it never ends, its node notices.
    waitFor(room_.now() + (hasLibrary(scenario_) ? longestRecovery(scenario_) : kShutdownTime),
            [this] { return std::ranges::none_of(stage_->nodes(), &Node::hasProcess); });
    if (!given_up_) history_.tell(&Witness::finished);
  }
  for (Node* node : stage_->nodes()) node->takeDown(Exit::kKill);
  runUntil(room_.now() + start_up_);
  workload_.audit();
}

void Proceedings::countNodes() {
  for (Node* node : stage_->nodes()) node->count();
}

void Proceedings::runUntil(TimePoint limit) {
  sim::Scheduler& scheduler = room_.scheduler();
  TimePoint instant = scheduler.now();
  std::uint64_t events_in_instant = 0;
  while (!given_up_ && stage_->step(limit)) {
    if (std::exchange(instant, scheduler.now()) != scheduler.now()) events_in_instant = 0;
    if (++events_in_instant == kLivelockEvents) history_.tell(&Witness::stuck, kLivelockEvents);
    given_up_ = events_in_instant == kLivelockEvents || !exceededBudget().empty();
  }
  given_up_ |= history_.closed();
}

void Proceedings::waitFor(TimePoint limit, const std::function<bool()>& done) {
  for (Duration step = 100us; !given_up_ && room_.now() < limit && !done();) {
    runUntil(std::min(room_.now() + step, limit));
    step = std::min(2 * step, kCountEvery);
  }
}

std::string Proceedings::exceededBudget() {
  if (room_.scheduler().events() > options_.max_events) {
    return fmt::format("it used up its budget of {} events", options_.max_events);
  }
  if (bytes_ > options_.max_bytes) {
    return "it used up its budget of " + text::formatSize(options_.max_bytes) + " of transfers";
  }
  if (workload_.outOfMemory()) {
    return "its slots need more than " + text::formatSize(options_.max_memory_bytes) +
           " of memory; lower size, batch or inflight";
  }
  return {};
}

std::string Proceedings::unfiredFault() const {
  for (const Schedule& schedule : schedules_) {
    if (schedule.fired() > 0) continue;
    // One that hits operations may have let them pass, by `chance` or `skip`.
    const bool idle =
        schedule.tally().hits > 0 ||
        (schedule.cameDue() && schedule.fault().action->kind == ActionKind::kCondition);
    return fmt::format("the fault {} never fired{}", schedule.fault().identity,
                       idle ? ": it met no traffic" : "");
  }
  return {};
}

void Proceedings::called(std::uint64_t id, NodeIndex node, std::string_view /*call*/) {
  if (scenario_.nodes[node].library.empty() || history_.now() > history_.healing()) return;
  library_calls_.insert(id);
}

void Proceedings::ended(const Task& task) {
  room_.trace().add(history_.name(history_.pairOf(task.lane).from), "task_ended",
                    {task.lane, task.number, task.length, static_cast<std::uint64_t>(task.status)});
}

/// A live run's scenario and seed in the simulator, where the machine's speed plays no part.
class SimulatedRun {
 public:
  /// Its budget keeps it short beside the live run, which submitted `live_bytes`.
  SimulatedRun(Scenario scenario, std::uint64_t seed, std::uint64_t live_bytes)
      : scenario_(std::move(scenario)),
        options_{.max_events = 20'000'000, .max_bytes = 2 * live_bytes + (std::uint64_t{1} << 30)} {
    if (!whyNotInSim(scenario_).empty()) return;
    // In a scenario that only runs live, `network` does not describe a network to simulate.
    if (std::ranges::count(scenario_.modes, Mode::kSim) == 0) scenario_.network = {};
    try {
      proceedings_.emplace(scenario_, seed, options_, simulatedVenue(scenario_, memory_));
    } catch (const std::bad_alloc&) {
      return;
    }
    proceedings_->perform();
  }

  /// Null if the scenario cannot be simulated within the budget.
  const Jury* jury() const { return proceedings_ ? proceedings_->jury() : nullptr; }

 private:
  Scenario scenario_;
  RunOptions options_;
  Memory memory_;
  std::optional<Proceedings> proceedings_;
};

}  // namespace

reports::Run conduct(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
                     const Venue& venue) {
  reports::Run run;
  std::optional<Proceedings> proceedings;
  try {
    proceedings.emplace(scenario, seed, options, venue);
  } catch (const std::bad_alloc&) {
    run.reason = "its slots do not fit in the address space; lower size, batch or inflight";
  }
  if (proceedings) {
    proceedings->perform();
    std::optional<SimulatedRun> simulated;
    run = proceedings->report([&]() -> const Jury* {
      if (proceedings->jury() == nullptr) return nullptr;
      if (!simulated) simulated.emplace(scenario, seed, proceedings->bytesSubmitted());
      return simulated->jury();
    });
  }
  judge(scenario, run);
  return run;
}

}  // namespace moonquake::harness
