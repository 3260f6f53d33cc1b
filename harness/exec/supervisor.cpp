#include "harness/exec/supervisor.h"
#include "harness/actions/verbs_queries.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <stdexcept>
#include <utility>

#include "engine/util/text/strings.h"
#include "faultproxy/soft_rdma/ibverbs_shim/sysfs_tree.h"
#include "faultproxy/soft_rdma/preload/supervisor_protocol.h"
#include "harness/actions/fault_schedule.h"
#include "harness/exec/command_cluster_adapter.h"
#include "harness/exec/executable.h"
#include "harness/exec/leak_and_misuse_report.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/posix_util.h"
#include "harness/run/node_setup.h"
#include "harness/scenario/limits.h"

namespace moonquake::exec {
namespace {

using preload::TriggerPoint;

/// Traffic starts with the first QP that is ready to send. If QPs only receive, it starts this long
/// after the first is ready to receive.
constexpr Duration kPassiveStartDelay = std::chrono::milliseconds(100);
/// This leaves time to poll the sockets, even if faults come due faster than they can be injected.
constexpr int kMaxStepsPerIteration = 64;
/// After the command exits, remaining reports are read for at most this long, since processes that
/// outlive it may keep sending more.
constexpr Duration kDrainTimeout = std::chrono::seconds(1);

preload::ProcessSetup setupFor(const FaultPlan& plan) {
  const harness::NodeSpec& node = plan.scenario.nodes.front();
  const SoftRdmaOptions device = harness::deviceOptions(node.device, plan.scenario.hardware);
  return {.nics = static_cast<std::size_t>(node.nics),
          .real_devices = plan.devices,
          .mtu = device.mtu,
          .max_mr_size = device.max_mr_size,
          .max_cqe = device.max_cqe,
          .ports_cabled = device.ports_cabled,
          .pkeys = device.pkeys,
          .hardware = plan.scenario.hardware,
          .rails = node.rails,
          .names = device.names,
          .has_faults = !plan.scenario.faults.empty(),
          .in_lockstep = lockstep::active()};
}

/// The tree is made here, so that a process can list the NICs without becoming a host.
void exportSoftwareDevice(const FaultPlan& plan) {
  unsetenv(preload::kSysfsEnvVar);
  if (!plan.devices.empty()) return;
  const harness::NodeSpec& node = plan.scenario.nodes.front();
  SoftRdmaOptions device = harness::deviceOptions(node.device, plan.scenario.hardware);
  device.gids.resize(node.nics);
  setenv(preload::kSysfsEnvVar, shim::makeSysfsTree(device).c_str(), 1);
  shim::exportSettingsForUcx();
}

CommandProcess startCommand(const Command& command, const std::string& supervisor_socket) {
  std::vector<std::string> variables = command.variables;
  variables.push_back(fmt::format("{}={}", preload::kSupervisorEnvVar, supervisor_socket));
  return {command.path, command.arguments, environmentWith(variables)};
}

class Supervisor {
 public:
  Supervisor(const FaultPlan& plan, const Command& command)
      : setup_(setupFor(plan)),
        processes_([this](SupervisedProcess& process, const rpc::Frame& upcall) {
          UpcallHandler handler(*this, process);
          return rpc::dispatchCall<UpcallHandler::Methods, preload::ProcessUpcallHandler>(
              upcall, handler, cluster_.queryHandler());
        }),
        child_(startCommand(command, processes_.name())),
        cluster_(processes_, child_, scheduler_, plan.scenario.nodes.front().nics),
        history_(plan.scenario, [this] { return scheduler_.now(); }, TimePoint()) {
    for (const harness::Fault& fault : plan.scenario.faults) {
      schedules_.emplace_back(fault, plan.scenario.seed, history_, cluster_).start();
      query_mask_ |= harness::queryMaskOf(fault);
    }
    cluster_.at(history_.healTime(), [this] { heal(); });
  }

  int run() {
    // Each process needs two descriptors. The command has already started, so it keeps the original
    // limit.
    harness::raiseFdLimit();
    while (!child_.ended()) {
      advanceClock();
      while (!paused_threads_.empty()) handleNextPausedThread();
      processes_.resumePausedThreads();
      if (!child_.ended()) processes_.pollOnce(child_, timeToNextFault());
    }
    const TimePoint deadline = now() + kDrainTimeout;
    while (processes_.pollOnce(child_, Duration(0)) && now() < deadline) {
    }
    heal();
    printSummary();
    return child_.status();
  }

 private:
  /// A thread of the command that waits for the due faults to be injected. If `point` is empty, it
  /// belongs to a new process, and waits for the active faults.
  struct PausedThread {
    std::uint64_t process;
    std::optional<TriggerPoint> point{};
  };

  class UpcallHandler final : public preload::ProcessUpcallHandler {
   public:
    UpcallHandler(Supervisor& supervisor, SupervisedProcess& process)
        : supervisor_(supervisor), process_(process) {}

    preload::ProcessSetup setup() override { return supervisor_.setup_; }
    void onReady(const std::string& program, std::uint16_t host) override {
      process_.program = program;
      process_.host = host;
      supervisor_.paused_threads_.push_back({process_.id});
    }
    void onTriggerPoint(TriggerPoint point) override {
      supervisor_.paused_threads_.push_back({process_.id, point});
    }
    void onObjectCount(VerbsObjectKind kind, int change) override {
      supervisor_.leak_report_.recordObjectCount(process_, kind, change);
    }
    void onMisuse(const std::string& what) override {
      supervisor_.leak_report_.recordMisuse(process_, what);
    }
    void onNicUse(faultproxy::NicUse use) override {
      supervisor_.nic_use_ = std::max(supervisor_.nic_use_, use);
    }
    void onNotice(const std::string& line) override {
      printLine(fmt::format("{}: {}", nameOf(process_), line));
    }
    void onHits(RuleId rule, std::uint64_t hits) override {
      supervisor_.cluster_.recordHits(rule, hits);
    }

   private:
    Supervisor& supervisor_;
    SupervisedProcess& process_;
  };

  static TimePoint now() { return Env::system()->now(); }

  void handleNextPausedThread() {
    const PausedThread paused = paused_threads_.front();
    paused_threads_.pop_front();
    SupervisedProcess* process = processes_.find(paused.process);
    if (process == nullptr) return;
    had_processes_ = true;
    if (paused.point) {
      onTriggerPoint(*paused.point);
    } else if (setup_.has_faults) {
      cluster_.sendActiveFaults(*process);
    }
  }

  void onTriggerPoint(TriggerPoint point) {
    const TimePoint start =
        now() + (point == TriggerPoint::kReadyToReceive ? kPassiveStartDelay : Duration(0));
    traffic_start_ = std::min(traffic_start_.value_or(start), start);
    advanceClock();
    if (point != TriggerPoint::kReadyToSend && point != TriggerPoint::kPosting) return;
    harness::EngineEvent event{};
    event.type =
        point == TriggerPoint::kPosting ? EventType::kTaskSubmitted : EventType::kConnected;
    for (harness::FaultSchedule& schedule : schedules_) schedule.onEngineEvent(event);
    advanceClock();
  }

  bool started() const { return traffic_start_ && now() >= *traffic_start_; }

  /// Injects the faults that are due, and tells the processes which queries and trigger points to
  /// send from now on.
  void advanceClock() {
    if (started()) {
      const TimePoint reached = TimePoint() + (now() - *traffic_start_);
      for (int step = 0; step < kMaxStepsPerIteration && scheduler_.step(reached); ++step) {
      }
    }
    std::uint32_t trigger_points = started() ? 0 : ~maskOf(TriggerPoint::kPosting);
    for (const harness::FaultSchedule& schedule : schedules_) {
      if (!schedule.awaitsEvent()) continue;
      const bool posts = schedule.fault().when == EventType::kTaskSubmitted;
      trigger_points |= maskOf(posts ? TriggerPoint::kPosting : TriggerPoint::kReadyToSend);
    }
    cluster_.setSubscription(query_mask_, trigger_points);
  }

  std::optional<Duration> timeToNextFault() const {
    const std::optional<TimePoint> next = scheduler_.next();
    // Faults without a duration end at the limit. Waiting for that would hide a deadlock in
    // lockstep.
    if (!traffic_start_ || !next || next->time_since_epoch() >= harness::limits::kTime)
      return std::nullopt;
    return *traffic_start_ + next->time_since_epoch() - now();
  }

  void heal() {
    for (harness::FaultSchedule& schedule : schedules_) schedule.heal();
  }

  void printSummary() {
    for (const harness::FaultSchedule& schedule : schedules_) {
      const std::uint64_t fired = had_processes_ ? schedule.fired() : 0;
      printLine(fmt::format(
          "{} {}", schedule.fault().identity,
          fired > 0 ? fmt::format("fired {}, hits {}", fired, schedule.hitCounter().hits)
                    : "never fired"));
    }
    const std::vector<std::string> lines = leak_report_.lines(processes_);
    for (const std::string& line : lines) printLine(line);
    // Without faults, a program may well want no more than to query a device. A process that only
    // serves reads and writes posts nothing.
    const auto expected =
        schedules_.empty() ? faultproxy::NicUse::kOpened : faultproxy::NicUse::kConnected;
    if (had_processes_ && nic_use_ < expected)
      printLine(fmt::format("the command never used a NIC: {}", whyUnused(nic_use_)));
    if (schedules_.empty()) return;
    if (!had_processes_) {
      return printLine(
          "no process of the command asked libibverbs for a device. It may be built or set up "
          "without RDMA, or have failed to load its RDMA module");
    }
    if (!traffic_start_) printLine("no QP was connected, so the faults' clock never started");
    if (lines.empty()) printLine("no leaks, no misuse");
  }

  preload::ProcessSetup setup_;
  sim::EventScheduler scheduler_;
  SupervisedProcesses processes_;
  CommandProcess child_;
  CommandClusterAdapter cluster_;
  harness::RunHistory history_;
  std::deque<harness::FaultSchedule> schedules_;
  rpc::QueryMask query_mask_ = 0;
  std::deque<PausedThread> paused_threads_;
  std::optional<TimePoint> traffic_start_;  ///< This is in real time.
  bool had_processes_ = false;
  faultproxy::NicUse nic_use_{};  ///< The furthest that any process has come.
  LeakAndMisuseReport leak_report_;
};

}  // namespace

void printLine(std::string_view line) {
  std::fputs(fmt::format("moonquake: {}\n", line).c_str(), stderr);
}

Command prepareCommand(const std::vector<std::string>& words) {
  const Executable executable = findExecutable(words.front());
  Command command{executable.path, words, preloadVariables(executable)};
  if (const std::string error = findLinkError(executable, environmentWith(command.variables));
      !error.empty()) {
    throw std::runtime_error(
        fmt::format("{} cannot be loaded: {}", text::quote(executable.binary), error));
  }
  return command;
}

int supervise(const FaultPlan& plan, const Command& command) {
  for (const std::string& warning : plan.warnings) printLine(warning);
  exportSoftwareDevice(plan);
  return Supervisor(plan, command).run();
}

}  // namespace moonquake::exec
