// Each case is a short history, told to all nine checkers, and the one promise that it breaks.
#include "harness/checkers/checker.h"

#include "harness/scenario/load.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <set>

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;
using enum Stamp::Kind;
using enum Promise;
using enum FailureReason;

constexpr NodeIndex kA = 0;
constexpr NodeIndex kB = 1;
constexpr Stamp kTask1{kPayload, 0, 1};
constexpr Stamp kTask2{kPayload, 0, 2};
constexpr Stamp kScrub1{kScrub, 0, 1};
constexpr Stamp kFiller{kBlank, kB, 2};
constexpr Stamp kPoisonOfB{kPoison, kB, 1};
constexpr Harm kLosesRdma{Harm::Kind::kSilence, true};
constexpr Harm kLosesAll{Harm::Kind::kSilence, true, true, true};
constexpr Harm kRefusesData{Harm::Kind::kRefusal, true, true};
constexpr Harm kFreezes{Harm::Kind::kFreeze, true, true, true};

Scenario twoNodes() {
  return parseScenario(R"(
duration: 20s
nodes: {a: {nics: 2}, b: {}}
workload: [{from: a, to: b}]
faults: [{do: partition}, {do: partition, node: a, nic: 0}, {do: stray_client}]
)",
                       "test.yaml")
      .scenario.value();
}

struct Story {
  /// Submitted at 6 s, with its deadline at 16 s.
  Task task(TransferStatusEnum status = PENDING, FailureReason reason = kNone) const {
    return {.number = 2,
            .length = 4096,
            .submitted = TimePoint(6s),
            .deadline = TimePoint(16s),
            .fate = status == PENDING ? Task::Fate::kPending : Task::Fate::kRead,
            .status = status,
            .report = {.reason = reason},
            .ended = TimePoint(status == TIMEOUT ? 16s : 7s),
            .handle_current = true};
  }

  void end(Task ended, const std::function<void(Task&)>& change) {
    change(ended);
    history.end(ended);
  }

  void stray(bool served, std::optional<Stamp> expected, std::optional<Stamp> found,
             bool beside = false) {
    const Place place{.node = served ? kB : kA, .slot = 3, .served = served};
    history.tell(&Witness::damaged,
                 Damage{.place = place, .expected = expected, .found = found, .beside = beside});
  }

  void completeHolding(Request::OpCode op, std::optional<Stamp> found, bool intruder) {
    const Place place{.served = op == Request::WRITE};
    end(task(COMPLETED), [&](Task& completed) {
      completed.op = op;
      completed.missing = {
          .place = place, .expected = kTask2, .found = found, .intruder = intruder};
    });
  }

  void pollAt(Duration time, const Task& polled, TransferStatusEnum seen) {
    now = TimePoint(time);
    history.tell(&Witness::polled, polled, seen);
  }

  void spell(Harm harm, Duration begin, Duration end, NodeIndex node = kA, bool one_nic = false) {
    history.begin(
        {&scenario.faults[one_nic ? 1 : 0], node, harm, TimePoint(begin), TimePoint(end)});
  }

  /// The other node exits at 6 s.
  void holdAQpAlone(Duration time) {
    now = TimePoint(6s);
    history.tell(&Witness::exited, kA, Holdings{});
    now = TimePoint(time);
    history.tell(&Witness::counted, kB, Holdings{.qps = 1});
  }

  /// Five strangers call at both of the node's ports at 6 s. It needs at most 20 streams itself.
  void holdStreams(std::size_t count, Duration time) {
    for (int i = 0; i < 5; ++i) {
      history.begin({&scenario.faults[2], kB, {}, TimePoint(6s), TimePoint(6s)});
    }
    now = TimePoint(time);
    history.tell(&Witness::counted, kB, Holdings{.streams = count});
  }

  void notice(std::uint64_t batch, std::optional<std::uint64_t> early_for = {}) {
    history.tell(&Witness::notified, Notice{kB, 0, batch, early_for});
  }

  void readBatch(BatchReading reading) { history.tell(&Witness::batchRead, reading); }

  void open(bool shows_buffer, std::optional<bool> registered) {
    history.tell(&Witness::opened, Opening{.shows_buffer = shows_buffer, .registered = registered});
  }

  /// The end of a run in which a probe completed.
  void recover() {
    end(task(COMPLETED), [](Task& probe) { probe.probe = true; });
    history.tell(&Witness::settled);
  }

  Scenario scenario = twoNodes();
  TimePoint now{};
  History history{scenario, [this] { return now; }, TimePoint()};
};

struct Case {
  const char* name;
  void (*tell)(Story&);
  std::set<Promise> broken{};
  const char* says = "";
};

// clang-format off
const Case kCases[] = {
    {"Completed", [](Story& s) { s.history.end(s.task(COMPLETED)); }},
    {"CompletedBeforeItsData", [](Story& s) { s.completeHolding(Request::WRITE, kTask1, false); },
     {kIntegrity}, "task 2 read COMPLETED, but a slot 0 held task 1's bytes"},
    {"CompletedWithAFlippedBit", [](Story& s) { s.completeHolding(Request::READ, {}, false); },
     {kIntegrity}, "damaged bytes"},
    {"BatchCompletedThoughATaskFailed",
     [](Story& s) { s.readBatch({.status = COMPLETED, .failed_task = 1}); }, {kIntegrity}},
    {"BatchFailedAsATaskDid", [](Story& s) { s.readBatch({.status = FAILED, .failed_task = 1}); }},

    {"GuardDamaged", [](Story& s) { s.stray(true, kFiller, {}); }, {kContainment}, "outside"},
    {"WriteOverran", [](Story& s) { s.stray(true, kTask1, kScrub1, true); }, {kContainment}},
    {"ReadOverran", [](Story& s) { s.stray(false, kScrub1, kTask1, true); }, {kContainment}},
    {"AnotherLanesBytes", [](Story& s) { s.stray(true, kTask2, Stamp{kPayload, 1, 1}); },
     {kContainment}},
    {"UnregisteredMemoryWritten", [](Story& s) { s.stray(true, kPoisonOfB, kTask1); },
     {kContainment}, "written after it was unregistered"},
    {"UnregisteredMemoryReadByAFailedTask", [](Story& s) { s.stray(false, {}, kPoisonOfB); },
     {kContainment}, "was read"},
    {"UnregisteredMemoryReadToCompletion",
     [](Story& s) { s.completeHolding(Request::READ, kPoisonOfB, true); },
     {kIntegrity, kContainment}},

    {"PendingWithinTheGrace", [](Story& s) { s.pollAt(16100ms, s.task(), PENDING); }},
    {"PendingPastTheGrace", [](Story& s) { s.pollAt(16101ms, s.task(), PENDING); },
     {kTermination}, "its deadline was at 16.000000 s"},
    {"PendingJustAfterAFreeze",
     [](Story& s) { s.spell(kFreezes, 15s, 17s); s.pollAt(17100ms, s.task(), PENDING); }},
    {"PendingLongAfterTwoFreezesThatOverlap",
     [](Story& s) {
       s.spell(kFreezes, 15s, 17s);
       s.spell(kFreezes, 16s, 17s);
       s.pollAt(17101ms, s.task(), PENDING);
     },
     {kTermination}},
    {"PendingWhileOnlyThePeerWasFrozen",
     [](Story& s) { s.spell(kFreezes, 15s, 17s, kB); s.pollAt(17s, s.task(), PENDING); },
     {kTermination}},
    {"TerminalStatusKept", [](Story& s) { s.pollAt(19s, s.task(FAILED), FAILED); }},
    {"TerminalStatusChanged", [](Story& s) { s.pollAt(8s, s.task(FAILED), COMPLETED); },
     {kTermination}, "read COMPLETED, after it had read FAILED"},
    {"BatchPendingForEver", [](Story& s) { s.now = TimePoint(1s); s.readBatch({}); },
     {kTermination}},

    {"LateWrite",
     [](Story& s) {
       s.spell(kLosesRdma, 5s, 18s);
       s.end(s.task(TIMEOUT, kTimeout), [](Task& late) { late.number = 1; });
       s.now = TimePoint(18s);
       s.stray(true, kTask2, kTask1);
     },
     {kFinality},
     "at 18.000000 s, b slot 3 held task 1's bytes at offset 0, after task 2 had completed there\n"
     "task 1: a -> b, write of 4KiB, submitted at 6.000000 s, TIMEOUT at 16.000000 s as timeout, "
     "during partition on a (5.000000 s to 18.000000 s)"},
    {"LateWriteJustBeforeAStatus", [](Story& s) { s.completeHolding(Request::WRITE, kTask1, true); },
     {kIntegrity, kFinality}},
    {"LateRead", [](Story& s) { s.stray(false, kScrub1, kTask1); }, {kFinality}, "reused"},
    {"LocalBufferReadAfterItsTask", [](Story& s) { s.stray(true, {}, kScrub1); }, {kFinality}},

    {"OpenedAsItIs", [](Story& s) { s.open(true, true); s.open(false, false); s.open(true, {}); }},
    {"OpenedAsItWas", [](Story& s) { s.open(true, false); }, {kFreshness}, "gone"},
    {"OpenedWithoutTheNewBuffer", [](Story& s) { s.open(false, true); }, {kFreshness}, "left out"},
    {"StaleWithCause",
     [](Story& s) { s.end(s.task(FAILED, kStale), [](Task& t) { t.handle_current = false; }); }},
    {"StaleWithoutCause", [](Story& s) { s.history.end(s.task(FAILED, kStale)); }, {kFreshness}},
    {"LandedInTheNextRegistration", [](Story& s) { s.stray(true, kFiller, kTask1); }, {kFreshness}},
    {"ReadFromTheNextRegistration", [](Story& s) { s.completeHolding(Request::READ, kFiller, true); },
     {kIntegrity, kFreshness}},
    {"CompletedThroughAnOldHandle",
     [](Story& s) { s.end(s.task(COMPLETED), [](Task& t) { t.doomed = true; }); }, {kFreshness}},

    {"NotifiedOnce",
     [](Story& s) {
       s.notice(2);
       s.notice(1);
       s.readBatch({.number = 1, .status = COMPLETED, .target_heard = true});
     }},
    {"NotifiedTwice", [](Story& s) { s.notice(1); s.notice(1); }, {kNotification}, "second time"},
    {"NotifiedEarly", [](Story& s) { s.notice(1, 2); }, {kNotification}, "without the data"},
    {"NotifiedByNobody", [](Story& s) { s.history.tell(&Witness::notified, Notice{}); },
     {kNotification}},
    {"CompletedWithoutNotifying",
     [](Story& s) {
       s.notice(2);
       s.readBatch({.number = 1, .status = COMPLETED, .target_heard = true});
     },
     {kNotification}, "was not queued"},

    {"Recovered", [](Story& s) { s.recover(); }},
    {"NeverRecovered", [](Story& s) { s.history.tell(&Witness::settled); }, {kRecovery},
     "a -> b had completed no new task"},
    {"FailedForNoReason", [](Story& s) { s.history.end(s.task(FAILED, kTransport)); s.recover(); },
     {kRecovery}},
    {"CancelledByItsOwner",
     [](Story& s) {
       s.end(s.task(CANCELED, kCanceled), [](Task& t) { t.recalled = true; });
       s.recover();
     }},
    {"FailedThoughTcpWorked",
     [](Story& s) { s.spell(kLosesRdma, 0s, 20s); s.history.end(s.task(FAILED)); s.recover(); },
     {kRecovery}, "tcp and the control channel"},
    {"FailedThoughOneRailWorked",
     [](Story& s) {
       s.spell(kRefusesData, 0s, 20s, kA, true);
       s.history.end(s.task(FAILED));
       s.recover();
     },
     {kRecovery}, "rdma and the control channel"},
    {"FailedAsEveryTransportRefused",
     [](Story& s) { s.spell(kRefusesData, 6s, 7s); s.history.end(s.task(FAILED)); s.recover(); }},
    {"TimedOutThoughThePartitionEndedInTime",
     [](Story& s) { s.spell(kLosesAll, 5s, 10s); s.history.end(s.task(TIMEOUT)); s.recover(); },
     {kRecovery}},
    {"TimedOutAsThePartitionEndedLate",
     [](Story& s) { s.spell(kLosesAll, 5s, 12s); s.history.end(s.task(TIMEOUT)); s.recover(); }},
    {"FailedWithItsBudgetSpent",
     [](Story& s) {
       s.spell(kLosesAll, 5s, 10s);
       s.end(s.task(FAILED), [](Task& t) { t.report.failovers = 3; });
       s.recover();
     }},
    {"TimedOutOnAShortDeadline",
     [](Story& s) {
       s.end(s.task(TIMEOUT), [](Task& t) { t.submitted = TimePoint(15s); });
       s.recover();
     }},

    {"LeftNothing", [](Story& s) { s.history.tell(&Witness::exited, kA, Holdings{}); }},
    {"LeftAQpAndATimer",
     [](Story& s) { s.history.tell(&Witness::exited, kA, Holdings{.qps = 1, .timers = 2}); },
     {kLeak}, "QPs: 1, timers: 2"},
    {"HoldsWhatItNeeds",
     [](Story& s) { s.history.tell(&Witness::counted, kB, Holdings{.qps = 4, .streams = 6}); }},
    {"HoardsQps", [](Story& s) { s.history.tell(&Witness::counted, kB, Holdings{.qps = 30}); },
     {kLeak}, "b held 30 QPs"},
    {"CannotHearStrangersLeave", [](Story& s) { s.spell(kLosesAll, 5s, 7s, kB); s.holdStreams(30, 7s); }},
    {"HoldsMoreThanItsStrangers", [](Story& s) { s.spell(kLosesAll, 5s, 7s, kB); s.holdStreams(31, 7s); },
     {kLeak}, "account for 30"},
    {"KeepsStrangersThatItHeardLeave", [](Story& s) { s.spell(kLosesRdma, 5s, 7s, kB); s.holdStreams(21, 7s); },
     {kLeak}, "b held 21 streams"},
    {"KeepsStrangersThroughAnothersSilence", [](Story& s) { s.spell(kLosesAll, 5s, 7s, kA); s.holdStreams(21, 7s); },
     {kLeak}, "b held 21 streams"},
    {"KeepsStrangersAfterTheSilence", [](Story& s) { s.spell(kLosesAll, 5s, 7s, kB); s.holdStreams(21, 8100ms); },
     {kLeak}, "b held 21 streams"},
    {"KeepsADeadPeersQp", [](Story& s) { s.holdAQpAlone(7100ms); }, {kLeak}, "had been gone"},
    {"HasJustLostItsPeer", [](Story& s) { s.holdAQpAlone(6900ms); }},
    {"CouldNotHearOfItsPeersDeath", [](Story& s) { s.spell(kLosesAll, 5s, 7s); s.holdAQpAlone(7100ms); }},
    {"CompletedPastTheBuffer",
     [](Story& s) { s.end(s.task(COMPLETED), [](Task& t) { t.doomed = t.astray = true; t.handle_current = false; }); },
     {kContainment}, "aimed past"},

    {"MisusedTheDevice", [](Story& s) { s.history.tell(&Witness::misused, kA, "QP freed twice"); },
     {kCrash}, "QP freed twice"},
    {"RefusedARightCall",
     [](Story& s) { s.history.tell(&Witness::callFailed, kA, "freeBatch", Status::NotFound("")); },
     {kCrash}},
    {"Livelock", [](Story& s) { s.history.tell(&Witness::stuck, 100); }, {kCrash}},
    {"CalledBackOnce",
     [](Story& s) {
       s.history.tell(&Witness::calledBack, s.history.call(kA, "shutdown"));
       s.history.call(kB, "openSegment");
       s.history.tell(&Witness::exited, kA, Holdings{});
     }},
    {"CalledBackTwice",
     [](Story& s) {
       const std::uint64_t id = s.history.call(kA, "shutdown");
       s.history.tell(&Witness::calledBack, id);
       s.history.tell(&Witness::calledBack, id);
     },
     {kCrash}},
    {"DestroyedWithoutCallingBack",
     [](Story& s) { s.history.call(kA, "openSegment"); s.history.tell(&Witness::exited, kA, Holdings{}); },
     {kCrash}, "a's openSegment"},
    {"NeverUnregistered", [](Story& s) { s.history.call(kA, "unregister"); s.recover(); }, {kCrash}},
    {"NeverShutDown",
     [](Story& s) { s.history.call(kA, "shutdown"); s.history.tell(&Witness::finished); }, {kCrash}},
};
// clang-format on

TEST(Checkers, EachFiresOnItsOwnPromiseAndStaysQuietOtherwise) {
  std::set<Promise> fired;
  for (const Case& each : kCases) {
    SCOPED_TRACE(each.name);
    Story story;
    std::map<Promise, std::unique_ptr<Checker>> checkers;
    for (const CheckerSpec& spec : checkerSpecs()) {
      story.history.add(*(checkers[spec.promise] = spec.make(story.history)));
    }
    each.tell(story);

    for (const auto& [promise, checker] : checkers) {
      const auto& finding = checker->finding();
      EXPECT_EQ(finding.has_value(), each.broken.contains(promise)) << toString(promise);
      if (!finding) continue;
      EXPECT_NE(finding->message.find(each.says), std::string::npos) << finding->message;
      fired.insert(promise);
    }
  }
  EXPECT_EQ(fired.size(), static_cast<std::size_t>(kExpect));
}

}  // namespace
}  // namespace moonquake::harness
