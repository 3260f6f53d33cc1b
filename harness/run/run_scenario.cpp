#include "harness/run/run_scenario.h"

#include "engine/util/text/quantity.h"
#include "harness/actions/fault_schedule.h"
#include "harness/run/checker_suite.h"
#include "harness/run/scorecard.h"
#include "harness/run/test_coverage.h"
#include "harness/run/timeline_recorder.h"
#include "harness/workload/hardware_times.h"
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

constexpr Duration kResourceCountInterval = 100ms;
constexpr Duration kShutdownTimeout = 1s;
constexpr std::uint64_t kLivelockEvents = 1'000'000;

// Returns enough time for the last probe, and every task in flight, to reach its deadline.
Duration recoveryTimeout(const Scenario& scenario) {
  Duration timeout{};
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    timeout = std::max(timeout, NodeSettings(scenario, node).transfer_timeout);
  }
  for (const Flow& flow : scenario.flows) {
    if (flow.timeout) timeout = std::max(timeout, flow.timeout->high);
  }
  // The margin is as long again, unless the limits are the engines' own, which are long already.
  const Duration needed = recoveryTime(scenario) + timeout + 2 * kDeadlineGrace;
  const auto states_deadline = [](const NodeSpec& node) {
    return node.capabilities.limits.deadline.has_value();
  };
  const bool stated = std::ranges::all_of(scenario.nodes, states_deadline);
  return needed + (stated ? std::min(needed, kRecoveryTime) : needed) + queueingTime(scenario);
}

TimePoint trafficStartOf(const Scenario& scenario, Duration start_up_time) {
  for (const NodeSpec& node : scenario.nodes)
    start_up_time = std::max(start_up_time, node.capabilities.limits.start_up.value_or(0s));
  return TimePoint(start_up_time);
}

// If a slow engine hangs, its node reports that.
Duration shutdownTimeout(const Scenario& scenario) {
  if (allEnginesHave(scenario, &EngineCapabilities::shuts_down_promptly)) return kShutdownTimeout;
  Duration timeout = recoveryTimeout(scenario);
  for (NodeIndex node = 0; node < scenario.nodes.size(); ++node) {
    timeout = std::max(timeout, callTimeout(scenario, node) + shutdownCallTimeout(scenario, node));
  }
  return timeout;
}

/// One run of a scenario: it owns the cluster, the workload, the fault schedules and the checkers.
class ScenarioRun : RunObserver {
 public:
  ScenarioRun(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
              const RunBackend& backend);

  void execute();
  reports::RunResult report(const CheckerSuite::SimulatedReference& simulated);
  /// Returns null if the run was aborted.
  const CheckerSuite* checkers() const { return aborted_ ? nullptr : &checkers_; }
  std::uint64_t bytesSubmitted() const { return bytes_; }

 private:
  sim::SimulationOptions simulationOptions(std::uint64_t seed);
  void start();
  void heal();
  void recover();
  void awaitExtraCallers();
  void shutDown();
  void countResources();
  void runUntil(TimePoint limit);
  void waitFor(TimePoint limit, const std::function<bool()>& done);
  std::string exceededBudget();
  std::string unfiredFault() const;

  void onTaskSubmitted(const TaskRecord& task) override { bytes_ += task.length; }
  void onTaskEnded(const TaskRecord& task) override;
  void onAsyncCall(std::uint64_t id, NodeIndex node, std::string_view call) override;
  void onCallback(std::uint64_t id) override { pending_calls_.erase(id); }

  const Scenario& scenario_;
  const RunOptions& options_;
  Duration start_up_time_;
  sim::Simulation simulation_;
  RunHistory history_;
  CheckerSuite checkers_;
  TestCoverage coverage_{history_};
  TimelineRecorder recorder_;
  std::unique_ptr<RunObserver> extra_observer_;
  Workload workload_;
  std::deque<FaultSchedule> schedules_;
  std::unique_ptr<ClusterBase> cluster_;
  sim::Alarm count_alarm_;
  std::uint64_t bytes_ = 0;
  /// The calls that were made before the faults ended and have not called back, on engines that
  /// lack `stops_serving_at_once`. A quiescent workload does not prove that those have finished.
  std::set<std::uint64_t> pending_calls_;
  bool aborted_ = false;
  bool recovering_ = false;  ///< It stays set if the run is aborted meanwhile.
};

ScenarioRun::ScenarioRun(const Scenario& scenario, std::uint64_t seed, const RunOptions& options,
                         const RunBackend& backend)
    : scenario_(scenario),
      options_(options),
      start_up_time_(backend.start_up_time + hardwareStartTime(scenario)),
      simulation_(simulationOptions(seed)),
      history_(
          scenario, [this] { return simulation_.now(); }, trafficStartOf(scenario, start_up_time_),
          options.on_event, backend.lag),
      checkers_(history_, backend.mode),
      recorder_(history_),
      extra_observer_(options.make_observer ? options.make_observer(history_) : nullptr),
      workload_(history_, backend.memory, seed, options.max_memory_bytes,
                [this](TimePoint when, Closure action) {
                  simulation_.scheduler().at(when, sim::EventPriority::kLast, std::move(action));
                }),
      cluster_(backend.make_cluster({simulation_, history_, workload_, options})),
      count_alarm_(simulation_.scheduler(), sim::EventPriority::kLast, [this] {
        countResources();
        count_alarm_.arm(simulation_.now() + kResourceCountInterval);
      }) {
  if (options.on_trace) simulation_.trace().writeTo(options.on_trace);
  history_.addObserver(*this);
  if (extra_observer_) history_.addObserver(*extra_observer_);
  for (const Fault& fault : scenario.faults) {
    history_.addObserver(schedules_.emplace_back(fault, seed, history_, *cluster_));
  }
}

sim::SimulationOptions ScenarioRun::simulationOptions(std::uint64_t seed) {
  sim::SimulationOptions simulation_options{.seed = seed,
                                            .bits_per_second = scenario_.network.bits_per_second,
                                            .latency = scenario_.network.latency,
                                            .socket_buffer = scenario_.network.socket_buffer};
  const Hardware& hardware = scenario_.hardware;
  simulation_options.rdma_switch = {hardware.switch_buffer, hardware.lossless,
                                    static_cast<std::uint32_t>(hardware.equal_cost_paths)};
  if (!options_.on_log) return simulation_options;
  simulation_options.log = [this](TimePoint time, std::string_view host, LogLevel level,
                                  std::string_view line) {
    options_.on_log(
        fmt::format("{} {}: {}: {}", history_.timeText(time), host, levelName(level), line));
  };
  return simulation_options;
}

void ScenarioRun::execute() {
  start();
  runUntil(history_.healTime());
  recovering_ = !aborted_;
  recover();
  recovering_ &= aborted_;
  shutDown();
}

reports::RunResult ScenarioRun::report(const CheckerSuite::SimulatedReference& simulated) {
  reports::RunResult run;
  cluster_->report(run);
  for (const std::string& reason : {exceededBudget(), unfiredFault()}) {
    if (run.reason.empty()) run.reason = reason;
  }
  checkers_.report(run, !aborted_, simulated);
  recorder_.report(run.timeline);
  for (const FaultSchedule& schedule : schedules_) {
    run.faults.push_back(
        {std::string(schedule.fault().action->name), schedule.fired(), schedule.hitCounter().hits});
  }
  scorePromises(scenario_, !aborted_, run);
  coverage_.report(run);
  run.simulated_seconds =
      std::chrono::duration<double>(simulation_.now().time_since_epoch()).count();
  return run;
}

void ScenarioRun::start() {
  for (const TimePoint end_time : checkers_.windowEnds())
    cluster_->at(end_time, [this] { countResources(); });
  cluster_->at(history_.trafficStart(), [this] { history_.note("run", "traffic starts"); });
  cluster_->at(history_.healTime(), [this] { heal(); });
  count_alarm_.arm(history_.trafficStart() + kResourceCountInterval / 2);

  for (FaultSchedule& schedule : schedules_) schedule.start();
  for (NodeIndex node = 0; node < scenario_.nodes.size(); ++node) {
    cluster_->at(history_.startTimeOf(node), [this, node] { cluster_->bringUp(node); });
  }
}

void ScenarioRun::heal() {
  history_.note("run", "traffic and faults end");
  for (FaultSchedule& schedule : schedules_) schedule.heal();
}

void ScenarioRun::recover() {
  // Give traffic that a fault has delayed time to arrive, so that a late write is detected.
  Duration linger_time{};
  for (const FaultInterval& interval : history_.faultIntervals())
    linger_time = std::max(linger_time, interval.impact.linger_time);
  // The time for recovery starts once each node that was told to stop has come back.
  if (!allEnginesHave(scenario_, &EngineCapabilities::shuts_down_promptly)) {
    waitFor(history_.healTime() + shutdownTimeout(scenario_),
            [this] { return std::ranges::all_of(cluster_->nodes(), &ClusterNode::app); });
  }
  waitFor(simulation_.now() + linger_time + recoveryTimeout(scenario_), [this] {
    return workload_.isQuiescent() && pending_calls_.empty() && !checkers_.isWaiting();
  });
  awaitExtraCallers();
  runUntil(std::max(simulation_.now(), history_.healTime() + linger_time) + start_up_time_ + 10ms);
  workload_.verify();
  countResources();
  if (!aborted_) history_.publish(&RunObserver::onRecoveryEnded);
}

// A shutdown would end their calls, and so hide one that hangs.
void ScenarioRun::awaitExtraCallers() {
  const Duration limit = recoveryTimeout(scenario_);
  for (NodeIndex node = 0; node < scenario_.nodes.size(); ++node) {
    std::string call;
    waitFor(simulation_.now() + limit, [&] {
      call = cluster_->nodes()[node]->unfinishedExtraCall();
      return call.empty();
    });
    if (!aborted_ && !call.empty()) history_.publish(&RunObserver::onCallHung, node, call, limit);
  }
}

void ScenarioRun::shutDown() {
  for (FaultSchedule& schedule : schedules_) schedule.heal();
  if (!aborted_) {
    history_.note("run", "the nodes shut down");
    for (ClusterNode* node : cluster_->nodes()) node->takeDown(ExitMode::kStop);
    waitFor(simulation_.now() + shutdownTimeout(scenario_) + hardwareShutdownTime(scenario_),
            [this] { return std::ranges::none_of(cluster_->nodes(), &ClusterNode::hasProcess); });
    if (!aborted_) history_.publish(&RunObserver::onShutdownEnded);
  }
  for (ClusterNode* node : cluster_->nodes()) node->takeDown(ExitMode::kKill);
  runUntil(simulation_.now() + start_up_time_);
  workload_.verify();
}

void ScenarioRun::countResources() {
  for (ClusterNode* node : cluster_->nodes()) node->publishResources();
}

void ScenarioRun::runUntil(TimePoint limit) {
  sim::EventScheduler& scheduler = simulation_.scheduler();
  TimePoint instant = scheduler.now();
  std::uint64_t events_in_instant = 0;
  while (!aborted_ && cluster_->step(limit)) {
    if (options_.events_executed != nullptr)
      options_.events_executed->store(scheduler.events(), std::memory_order_relaxed);
    if (std::exchange(instant, scheduler.now()) != scheduler.now()) events_in_instant = 0;
    if (++events_in_instant == kLivelockEvents)
      history_.publish(&RunObserver::onLivelock, kLivelockEvents);
    aborted_ = events_in_instant == kLivelockEvents || !exceededBudget().empty();
  }
  aborted_ |= history_.closed();
}

void ScenarioRun::waitFor(TimePoint limit, const std::function<bool()>& done) {
  for (Duration step = 100us; !aborted_ && simulation_.now() < limit && !done();) {
    runUntil(std::min(simulation_.now() + step, limit));
    step = std::min(2 * step, kResourceCountInterval);
  }
}

std::string ScenarioRun::exceededBudget() {
  if (simulation_.scheduler().events() > options_.max_events) {
    return fmt::format("it used up its budget of {} events", options_.max_events);
  }
  if (bytes_ > options_.max_bytes) {
    return "it used up its budget of " + text::formatSize(options_.max_bytes) + " of transfers";
  }
  if (recovering_ && simulation_.now() - history_.healTime() > options_.max_recovery_time) {
    return fmt::format("it used up its budget of {} for recovery",
                       text::formatDuration(options_.max_recovery_time));
  }
  if (workload_.outOfMemory()) {
    return "its slots need more than " + text::formatSize(options_.max_memory_bytes) +
           " of memory; lower size, batch or inflight";
  }
  return {};
}

std::string ScenarioRun::unfiredFault() const {
  for (const FaultSchedule& schedule : schedules_) {
    if (schedule.fired() > 0) continue;
    // A fault on operations may have seen some and let them all pass, because of `chance` or
    // `skip`.
    const bool idle =
        schedule.hitCounter().hits > 0 ||
        (schedule.wasTriggered() && schedule.fault().action->kind == ActionKind::kCondition);
    return fmt::format("the fault {} never fired{}", schedule.fault().identity,
                       idle ? ": it met no traffic" : "");
  }
  return {};
}

void ScenarioRun::onAsyncCall(std::uint64_t id, NodeIndex node, std::string_view /*call*/) {
  if (scenario_.nodes[node].capabilities.stops_serving_at_once) return;
  if (history_.now() <= history_.healTime()) pending_calls_.insert(id);
}

void ScenarioRun::onTaskEnded(const TaskRecord& task) {
  simulation_.trace().add(
      history_.name(history_.pairOf(task.flow_pair).from), "task_ended",
      {task.flow_pair, task.number, task.length, static_cast<std::uint64_t>(task.status)});
}

/// Runs a live run's scenario and seed in the simulator, where the machine's speed has no effect.
class ReferenceSimulation {
 public:
  /// Its budget keeps it short compared with the live run, which submitted `live_bytes`.
  ReferenceSimulation(Scenario scenario, std::uint64_t seed, std::uint64_t live_bytes)
      : scenario_(std::move(scenario)),
        options_{.max_events = 20'000'000, .max_bytes = 2 * live_bytes + (std::uint64_t{1} << 30)} {
    if (!whyNotInSim(scenario_).empty()) return;
    // In a scenario that only runs live, `network` does not describe a network to simulate.
    if (std::ranges::count(scenario_.modes, RunMode::kSim) == 0) scenario_.network = {};
    try {
      scenario_run_.emplace(scenario_, seed, options_, simulatedBackend(scenario_, memory_));
    } catch (const std::bad_alloc&) {
      return;
    }
    scenario_run_->execute();
  }

  /// Returns null if the scenario cannot be simulated within the budget.
  const CheckerSuite* checkers() const {
    return scenario_run_ ? scenario_run_->checkers() : nullptr;
  }

 private:
  Scenario scenario_;
  RunOptions options_;
  SlotMemory memory_;
  std::optional<ScenarioRun> scenario_run_;
};

}  // namespace

reports::RunResult runScenario(const Scenario& scenario, std::uint64_t seed,
                               const RunOptions& options, const RunBackend& backend) {
  reports::RunResult run;
  std::optional<ScenarioRun> scenario_run;
  try {
    scenario_run.emplace(scenario, seed, options, backend);
  } catch (const std::bad_alloc&) {
    run.reason = "its slots do not fit in the address space; lower size, batch or inflight";
  }
  if (scenario_run) {
    scenario_run->execute();
    std::optional<ReferenceSimulation> simulated;
    run = scenario_run->report([&]() -> const CheckerSuite* {
      if (scenario_run->checkers() == nullptr) return nullptr;
      if (!simulated) simulated.emplace(scenario, seed, scenario_run->bytesSubmitted());
      return simulated->checkers();
    });
  }
  assignVerdict(scenario, run);
  return run;
}

}  // namespace moonquake::harness
