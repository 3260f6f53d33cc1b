#include "harness/exec/supervisor.h"

#include <fmt/core.h>

#include <cstdio>
#include <deque>
#include <stdexcept>
#include <utility>

#include "engine/util/text/strings.h"
#include "harness/actions/fault_schedule.h"
#include "harness/exec/environment.h"
#include "harness/exec/leak_and_misuse_report.h"
#include "harness/exec/program_cluster.h"
#include "harness/process/posix_util.h"
#include "harness/run/node_setup.h"

namespace moonquake::exec {
namespace {

using preload::Interest;
using preload::Moment;

/// Traffic starts with the first QP that can send. Where QPs only receive, it starts this long
/// after the first.
constexpr Duration kPassiveStart = std::chrono::milliseconds(100);
/// So that faults which come faster than they can be put on still leave time to listen.
constexpr int kStepsPerTurn = 64;
/// For the reports of processes that have ended, among those of others that have not.
constexpr Duration kLongestDrain = std::chrono::seconds(1);

void say(std::string_view line) {
  std::fputs(fmt::format("moonquake: {}\n", line).c_str(), stderr);
}

preload::Setup setupFor(const Plan& plan) {
  const harness::NodeSpec& node = plan.scenario.nodes.front();
  const SoftRdmaOptions device = harness::deviceOptions(node.device);
  preload::Setup setup{.nics = static_cast<std::size_t>(node.nics),
                       .mtu = device.mtu,
                       .max_mr_size = device.max_mr_size,
                       .max_cqe = device.max_cqe,
                       .has_faults = !plan.scenario.faults.empty()};
  for (std::size_t nic = 0; nic < plan.devices.size(); ++nic) {
    setup.real_devices.at(nic) = {plan.devices[nic]};
  }
  return setup;
}

Child startCommand(const std::vector<std::string>& command, const std::string& supervisor) {
  // If it were ignored, the kernel would keep no exit status.
  std::signal(SIGCHLD, SIG_DFL);
  const Program program = findProgram(command.front());
  const std::vector<std::string> environment = environmentFor(program, supervisor);
  if (const std::string problem = linkProblem(program, environment); !problem.empty()) {
    throw std::runtime_error(
        fmt::format("{} cannot be loaded: {}", text::quote(program.binary), problem));
  }
  return {program.path, command, environment};
}

class Supervisor {
 public:
  Supervisor(const Plan& plan, const std::vector<std::string>& command)
      : guests_(setupFor(plan),
                [this](Guest& guest, const preload::Report& report) {
                  std::visit([&](const auto& each) { hear(guest, each); }, report);
                }),
        child_(startCommand(command, guests_.name())),
        cluster_(guests_, child_, scheduler_, plan.scenario.nodes.front().nics),
        history_(plan.scenario, [this] { return scheduler_.now(); }, TimePoint()) {
    for (const harness::Fault& fault : plan.scenario.faults) {
      schedules_.emplace_back(fault, plan.scenario.seed, history_, cluster_).start();
      questions_ |= questionsOf(fault);
    }
    cluster_.at(history_.healing(), [this] { heal(); });
  }

  int run() {
    // Two for each process. The command has already been started, with the limit as it was.
    harness::allowManyDescriptors();
    while (!child_.ended()) {
      keepTime();
      while (!waiters_.empty()) release();
      if (!child_.ended()) guests_.listen(child_, timeToNextFault());
    }
    const TimePoint until = now() + kLongestDrain;
    while (guests_.listen(child_, Duration(0)) && now() < until) {
    }
    heal();
    report();
    return child_.endLikewise();
  }

 private:
  /// A thread that goes on when the faults have been seen to. Without a moment, it is a newcomer's.
  struct Waiter {
    std::uint64_t guest;
    std::optional<Moment> moment{};
  };

  static TimePoint now() { return Env::system()->now(); }

  void hear(Guest& /*guest*/, const preload::TakesOrders& /*report*/) {}
  void hear(Guest& guest, const preload::Counted& report) { findings_.count(guest, report); }
  void hear(Guest& guest, const preload::Misused& report) {
    findings_.misuse(guest, report.what.str());
  }
  void hear(Guest& guest, const preload::Remarked& report) {
    say(fmt::format("{}: {}", nameOf(guest), report.what.str()));
  }
  void hear(Guest& guest, const preload::LinkHits& report) { cluster_.noteHits(guest, report); }
  void hear(Guest& guest, const preload::Ready& /*report*/) { waiters_.push_back({guest.id}); }
  void hear(Guest& guest, Moment moment) { waiters_.push_back({guest.id, moment}); }
  void hear(Guest& guest, const preload::Question& question) {
    Guests::answer(guest, cluster_.decide(question));
  }

  void release() {
    const Waiter waiter = waiters_.front();
    waiters_.pop_front();
    Guest* guest = guests_.find(waiter.guest);
    if (guest == nullptr) return;
    had_guests_ = true;
    if (waiter.moment) {
      reach(*waiter.moment);
      guests_.order(child_, *guest, preload::GoOn());
      return;
    }
    if (!schedules_.empty()) cluster_.admit(*guest);
    Guests::answer(*guest, {});
  }

  void reach(Moment moment) {
    const TimePoint start =
        now() + (moment == Moment::kReadyToReceive ? kPassiveStart : Duration(0));
    origin_ = std::min(origin_.value_or(start), start);
    keepTime();
    if (moment != Moment::kReadyToSend && moment != Moment::kPosting) return;
    harness::EngineEvent event{};
    event.type = moment == Moment::kPosting ? EventType::kTaskSubmitted : EventType::kConnected;
    for (harness::Schedule& schedule : schedules_) schedule.emitted(event);
    keepTime();
  }

  bool started() const { return origin_ && now() >= *origin_; }

  /// Strikes what is due, and tells the processes what to ask about from now on.
  void keepTime() {
    if (started()) {
      const TimePoint reached = TimePoint() + (now() - *origin_);
      for (int step = 0; step < kStepsPerTurn && scheduler_.step(reached); ++step) {
      }
    }
    Interest interest{.questions = cluster_.hasHooks() ? questions_ : 0};
    if (!started()) interest.moments = ~Interest::bit(Moment::kPosting);
    for (const harness::Schedule& schedule : schedules_) {
      if (!schedule.awaitsEvent()) continue;
      const bool posts = schedule.fault().when == EventType::kTaskSubmitted;
      interest.moments |= Interest::bit(posts ? Moment::kPosting : Moment::kReadyToSend);
    }
    cluster_.setInterest(interest);
  }

  std::optional<Duration> timeToNextFault() const {
    const std::optional<TimePoint> next = scheduler_.next();
    if (!origin_ || !next) return std::nullopt;
    return *origin_ + next->time_since_epoch() - now();
  }

  void heal() {
    for (harness::Schedule& schedule : schedules_) schedule.heal();
  }

  void report() {
    for (const harness::Schedule& schedule : schedules_) {
      const std::uint64_t fired = had_guests_ ? schedule.fired() : 0;
      say(fmt::format("{} {}", schedule.fault().identity,
                      fired > 0 ? fmt::format("fired {}, hits {}", fired, schedule.tally().hits)
                                : "never fired"));
    }
    const std::vector<std::string> lines = findings_.lines(guests_);
    for (const std::string& line : lines) say(line);
    if (schedules_.empty()) return;
    if (!had_guests_) return say("no process of the command asked libibverbs for a device");
    if (!origin_) say("no QP was connected, so the faults' clock never started");
    if (lines.empty()) say("no leaks, no misuse");
  }

  sim::Scheduler scheduler_;
  Guests guests_;
  Child child_;
  ProgramCluster cluster_;
  harness::History history_;
  std::deque<harness::Schedule> schedules_;
  std::uint32_t questions_ = 0;
  std::deque<Waiter> waiters_;
  std::optional<TimePoint> origin_;  ///< When traffic starts, in real time.
  bool had_guests_ = false;
  Findings findings_;
};

}  // namespace

int supervise(const Plan& plan, const std::vector<std::string>& command) {
  for (const std::string& remark : plan.remarks) say(remark);
  return Supervisor(plan, command).run();
}

}  // namespace moonquake::exec
