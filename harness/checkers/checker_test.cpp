// Each case is a short history that is published to all nine checkers, and the promises that it
// violates.
#include "harness/checkers/checker.h"

#include "harness/scenario/load.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace moonquake::harness {
namespace {

using namespace std::chrono_literals;
using enum PatternTag::Kind;
using enum Promise;
using enum FailureReason;

constexpr NodeIndex kA = 0;
constexpr NodeIndex kB = 1;
constexpr PatternTag kTask1{kPayload, 0, 1};
constexpr PatternTag kTask2{kPayload, 0, 2};
constexpr PatternTag kScrub1{kScrub, 0, 1};
constexpr PatternTag kFillerOfB{kFiller, kB, 2};
constexpr PatternTag kPoisonOfB{kPoison, kB, 1};
constexpr FaultImpact kLosesRdma{FaultImpact::Kind::kDropOrDelay, true};
constexpr FaultImpact kLosesTcp{FaultImpact::Kind::kDropOrDelay, false, true};
constexpr FaultImpact kLosesAll{FaultImpact::Kind::kDropOrDelay, true, true, true};
constexpr FaultImpact kFailsData{FaultImpact::Kind::kError, true, true};
constexpr FaultImpact kFreezes{FaultImpact::Kind::kFreeze, true, true, true};

Scenario twoNodes(const std::string& more_keys) {
  return parseScenario(more_keys + R"(
duration: 20s
nodes: {a: {nics: 2}, b: {}}
workload: [{from: a, to: b}]
store: true
faults: [{do: partition}, {do: partition, node: a, nic: 0}, {do: stray_client},
         {do: partition, peer_nic: 0}, {do: partition, peer: store},
         {do: verbs_delay, call: destroy_qp, delay: 1s}, {do: verbs_fail, call: close_device},
         {do: verbs_fail, call: destroy_qp}]
)",
                       "test.yaml")
      .scenario.value();
}

/// Publishes scripted events to the history of a two-node run.
struct HistoryBuilder {
  /// Returns a task that was submitted at 6 s and has its deadline at 16 s.
  TaskRecord task(TransferStatusEnum status = PENDING, FailureReason reason = kNone) const {
    return {
        .number = 2,
        .length = 4096,
        .submitted = TimePoint(6s),
        .deadline = TimePoint(16s),
        .state = status == PENDING ? TaskRecord::State::kPending : TaskRecord::State::kStatusRead,
        .status = status,
        .report = {.reason = reason},
        .ended = TimePoint(status == TIMEOUT ? 16s : 7s),
        .handle_current = true};
  }

  void end(TaskRecord ended, const std::function<void(TaskRecord&)>& change) {
    change(ended);
    history.recordTaskEnd(ended);
  }

  void corrupt(bool on_target, std::optional<PatternTag> expected, std::optional<PatternTag> found,
               bool adjacent = false) {
    const SlotLocation location{.node = on_target ? kB : kA, .slot = 3, .on_target = on_target};
    history.publish(
        &RunObserver::onCorruption,
        Corruption{
            .location = location, .expected = expected, .found = found, .adjacent = adjacent});
  }

  void completeHolding(Request::OpCode op, std::optional<PatternTag> found,
                       bool written_since_submit) {
    const SlotLocation location{.on_target = op == Request::WRITE};
    end(task(COMPLETED), [&](TaskRecord& completed) {
      completed.op = op;
      completed.missing = {.location = location,
                           .expected = kTask2,
                           .found = found,
                           .written_since_submit = written_since_submit};
    });
  }

  void pollAt(Duration time, const TaskRecord& polled, TransferStatusEnum seen) {
    now = TimePoint(time);
    history.publish(&RunObserver::onTaskPolled, polled, seen);
  }

  void addFault(FaultImpact impact, Duration begin, Duration end, NodeIndex node = kA,
                bool one_nic = false) {
    history.beginFault(
        {&scenario.faults[one_nic ? 1 : 0], node, impact, TimePoint(begin), TimePoint(end)});
  }

  /// Activates the scenario's fault of that action from 15 s to 17 s.
  void addFaultOf(std::string_view action, NodeIndex node = kA) {
    const auto fault = std::ranges::find(scenario.faults, action,
                                         [](const Fault& each) { return each.action->name; });
    history.beginFault({&*fault, node, kLosesRdma, TimePoint(15s), TimePoint(17s)});
    now = TimePoint(17s);
  }

  /// Node a exits at 6 s, and node b still holds a QP at `time`.
  void holdQpAfterPeerExit(Duration time) {
    now = TimePoint(6s);
    history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{});
    now = TimePoint(time);
    history.publish(&RunObserver::onResourceCounts, kB, NodeResourceCounts{.qps = 1});
  }

  /// Five stray clients connect to both of node b's ports at 6 s. The node's own bound is 20
  /// streams.
  void holdStreams(std::size_t count, Duration time) {
    for (int i = 0; i < 5; ++i) {
      history.beginFault({&scenario.faults[2], kB, {}, TimePoint(6s), TimePoint(6s)});
    }
    now = TimePoint(time);
    history.publish(&RunObserver::onResourceCounts, kB, NodeResourceCounts{.streams = count});
  }

  void writeOutOfRange(TransferStatusEnum status) {
    end(task(status), [this](TaskRecord& stray) {
      stray.must_fail = stray.out_of_range = true;
      history.publish(&RunObserver::onTaskSubmitted, stray);
    });
  }

  void completeBatch() {
    history.publish(&RunObserver::onBatchStatus,
                    BatchStatusRecord{.number = 1, .status = COMPLETED, .target_drained = true});
  }

  void recoverAt(Duration time) {
    now = TimePoint(time);
    recover();
  }

  void notify(std::uint64_t batch, std::optional<std::uint64_t> early_for = {}) {
    history.publish(&RunObserver::onNotification, NotificationRecord{kB, 0, batch, early_for});
  }

  void readBatch(BatchStatusRecord record) { history.publish(&RunObserver::onBatchStatus, record); }

  void open(bool shows_buffer, std::optional<bool> registered) {
    history.publish(&RunObserver::onSegmentOpened,
                    SegmentOpenRecord{.shows_buffer = shows_buffer, .registered = registered});
  }

  void neverRetry() { scenario.nodes[kA].capabilities.retries_tasks = false; }

  /// Ends the recovery phase after a probe has completed.
  void recover() {
    end(task(COMPLETED), [](TaskRecord& probe) { probe.probe = true; });
    history.publish(&RunObserver::onRecoveryEnded);
  }

  /// Times out `count` tasks, each in a batch of its own, from 6 s on.
  void timeOut(
      int count, Duration interval, Duration timeout = 100ms,
      const std::function<void(TaskRecord&)>& change = [](TaskRecord&) {}) {
    for (int i = 0; i < count; ++i) {
      TaskRecord late = task(TIMEOUT, kTimeout);
      late.submitted = next_batch;
      late.timeout = timeout;
      now = late.ended = late.deadline = late.submitted + timeout;
      next_batch += interval;
      end(late, change);
    }
  }

  Scenario scenario;
  TimePoint next_batch{6s};
  TimePoint now{};
  RunHistory history{scenario, [this] { return now; }, TimePoint()};
};

struct CheckerCase {
  const char* name;
  void (*build)(HistoryBuilder&);
  std::set<Promise> violated{};
  const char* expected_text = "";
  const char* scenario_keys = "";
};

// clang-format off
const CheckerCase kCases[] = {
    {"Completed", [](HistoryBuilder& s) { s.history.recordTaskEnd(s.task(COMPLETED)); }},
    {"CompletedBeforeItsData", [](HistoryBuilder& s) { s.completeHolding(Request::WRITE, kTask1, false); },
     {kIntegrity}, "task 2 read COMPLETED, but a slot 0 held task 1's bytes"},
    {"CompletedWithAFlippedBit", [](HistoryBuilder& s) { s.completeHolding(Request::READ, {}, false); },
     {kIntegrity}, "damaged bytes"},
    {"BatchCompletedThoughATaskFailed",
     [](HistoryBuilder& s) { s.readBatch({.status = COMPLETED, .failed_task = 1}); }, {kIntegrity}},
    {"BatchFailedAsATaskDid", [](HistoryBuilder& s) { s.readBatch({.status = FAILED, .failed_task = 1}); }},

    {"GuardCorrupted", [](HistoryBuilder& s) { s.corrupt(true, kFillerOfB, {}); }, {kContainment}, "outside"},
    {"WriteOverran", [](HistoryBuilder& s) { s.corrupt(true, kTask1, kScrub1, true); }, {kContainment}},
    {"ReadOverran", [](HistoryBuilder& s) { s.corrupt(false, kScrub1, kTask1, true); }, {kContainment}},
    {"AnotherFlowPairsBytes", [](HistoryBuilder& s) { s.corrupt(true, kTask2, PatternTag{kPayload, 1, 1}); },
     {kContainment}},
    {"UnregisteredMemoryWritten", [](HistoryBuilder& s) { s.corrupt(true, kPoisonOfB, kTask1); },
     {kContainment}, "written after it was unregistered"},
    {"UnregisteredMemoryReadByAFailedTask", [](HistoryBuilder& s) { s.corrupt(false, {}, kPoisonOfB); },
     {kContainment}, "was read"},
    {"UnregisteredMemoryReadToCompletion",
     [](HistoryBuilder& s) { s.completeHolding(Request::READ, kPoisonOfB, true); },
     {kIntegrity, kContainment}},
    {"UnregisteredMemoryReadWithNoPromiseOfContainment",
     [](HistoryBuilder& s) {
       s.scenario.nodes[kB].capabilities.not_promised[kContainment] = "by design";
       s.end(s.task(COMPLETED), [](TaskRecord& t) { t.op = Request::READ; t.handle_current = false; t.missing = {.found = kPoisonOfB}; });
     },
     {kContainment}},
    {"WriteMissingWithNoPromiseOfContainment",
     [](HistoryBuilder& s) {
       s.scenario.nodes[kB].capabilities.not_promised[kContainment] = "by design";
       s.completeHolding(Request::WRITE, kFillerOfB, false);
     },
     {kIntegrity}},

    {"PendingWithinTheGrace", [](HistoryBuilder& s) { s.pollAt(16100ms, s.task(), PENDING); }},
    {"PendingPastTheGrace", [](HistoryBuilder& s) { s.pollAt(16101ms, s.task(), PENDING); },
     {kTermination}, "its deadline was at 16.000000 s"},
    {"PendingUnderLongDelays", [](HistoryBuilder& s) { s.pollAt(17s, s.task(), PENDING); }, {}, "", "long_delays: true"},
    {"PendingLongerThanLongDelaysExplain", [](HistoryBuilder& s) { s.pollAt(17001ms, s.task(), PENDING); },
     {kTermination}, "", "long_delays: true"},
    {"PendingJustAfterAFreeze",
     [](HistoryBuilder& s) { s.addFault(kFreezes, 15s, 17s); s.pollAt(17100ms, s.task(), PENDING); }},
    {"PendingLongAfterTwoFreezesThatOverlap",
     [](HistoryBuilder& s) {
       s.addFault(kFreezes, 15s, 17s);
       s.addFault(kFreezes, 16s, 17s);
       s.pollAt(17101ms, s.task(), PENDING);
     },
     {kTermination}},
    {"PendingWhileOnlyThePeerWasFrozen",
     [](HistoryBuilder& s) { s.addFault(kFreezes, 15s, 17s, kB); s.pollAt(17s, s.task(), PENDING); },
     {kTermination}},
    {"PendingWhileItsQpIsSlowlyDestroyed",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_delay"); s.pollAt(17100ms, s.task(), PENDING); }},
    {"PendingLongerThanItsQpIsDestroyed",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_delay"); s.pollAt(17101ms, s.task(), PENDING); }, {kTermination}},
    {"PendingWhileOnlyThePeerDestroysSlowly",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_delay", kB); s.pollAt(17s, s.task(), PENDING); }, {kTermination}},
    {"PendingWhileTheHardwareStopsItsQp", [](HistoryBuilder& s) { s.pollAt(16400ms, s.task(), PENDING); },
     {}, "", "hardware: {modify_qp: 100ms, destroy_qp: 200ms}"},
    {"LeftADeviceThatWouldNotClose",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_fail"); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.contexts = 1}); }},
    {"LeftAQpBesideADeviceThatWouldNotClose",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_fail"); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.qps = 1}); }, {kLeak}},
    {"FailedThoughOnlyARailThatDoesNotExistWasSpared",
     [](HistoryBuilder& s) { s.addFault(kFailsData, 0s, 20s, kA, true); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); },
     {}, "", "hardware: roce-rails"},
    {"TerminalStatusKept", [](HistoryBuilder& s) { s.pollAt(19s, s.task(FAILED), FAILED); }},
    {"TerminalStatusChanged", [](HistoryBuilder& s) { s.pollAt(8s, s.task(FAILED), COMPLETED); },
     {kTermination}, "read COMPLETED, after it had read FAILED"},
    {"BatchPendingForEver", [](HistoryBuilder& s) { s.now = TimePoint(1s); s.readBatch({}); },
     {kTermination}},

    {"LateWrite",
     [](HistoryBuilder& s) {
       s.addFault(kLosesRdma, 5s, 18s);
       s.end(s.task(TIMEOUT, kTimeout), [](TaskRecord& late) { late.number = 1; });
       s.now = TimePoint(18s);
       s.corrupt(true, kTask2, kTask1);
     },
     {kFinality},
     "at 18.000000 s, b slot 3 held task 1's bytes at offset 0, after task 2 had completed there\n"
     "task 1: a -> b, write of 4KiB, submitted at 6.000000 s, TIMEOUT at 16.000000 s as timeout, "
     "during partition on a (5.000000 s to 18.000000 s)"},
    {"LateWriteJustBeforeAStatus", [](HistoryBuilder& s) { s.completeHolding(Request::WRITE, kTask1, true); },
     {kIntegrity, kFinality}},
    {"LateRead", [](HistoryBuilder& s) { s.corrupt(false, kScrub1, kTask1); }, {kFinality}, "reused"},
    {"LocalBufferReadAfterItsTask", [](HistoryBuilder& s) { s.corrupt(true, {}, kScrub1); }, {kFinality}},

    {"OpenedAsItIs", [](HistoryBuilder& s) { s.open(true, true); s.open(false, false); s.open(true, {}); }},
    {"OpenedAsItWas", [](HistoryBuilder& s) { s.open(true, false); }, {kFreshness}, "gone"},
    {"OpenedWithoutTheNewBuffer", [](HistoryBuilder& s) { s.open(false, true); }, {kFreshness}, "left out"},
    {"StaleWithCause",
     [](HistoryBuilder& s) { s.end(s.task(FAILED, kStale), [](TaskRecord& t) { t.handle_current = false; }); }},
    {"StaleWithoutCause", [](HistoryBuilder& s) { s.history.recordTaskEnd(s.task(FAILED, kStale)); }, {kFreshness}},
    {"LandedInTheNextRegistration", [](HistoryBuilder& s) { s.corrupt(true, kFillerOfB, kTask1); }, {kFreshness}},
    {"ReadFromTheNextRegistration", [](HistoryBuilder& s) { s.completeHolding(Request::READ, kFillerOfB, true); },
     {kIntegrity, kFreshness}},
    {"CompletedThroughAnOldHandle",
     [](HistoryBuilder& s) { s.end(s.task(COMPLETED), [](TaskRecord& t) { t.must_fail = true; }); }, {kFreshness}},

    {"NotifiedOnce",
     [](HistoryBuilder& s) {
       s.notify(2);
       s.notify(1);
       s.readBatch({.number = 1, .status = COMPLETED, .target_drained = true});
     }},
    {"NotifiedTwice", [](HistoryBuilder& s) { s.notify(1); s.notify(1); }, {kNotification}, "second time"},
    {"NotifiedEarly", [](HistoryBuilder& s) { s.notify(1, 2); }, {kNotification}, "without the data"},
    {"NotifiedByNobody", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onNotification, NotificationRecord{}); },
     {kNotification}},
    {"CompletedWithoutNotifying",
     [](HistoryBuilder& s) {
       s.notify(2);
       s.readBatch({.number = 1, .status = COMPLETED, .target_drained = true});
     },
     {kNotification}, "was not queued"},

    {"Recovered", [](HistoryBuilder& s) { s.recover(); }},
    {"NeverRecovered", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onRecoveryEnded); }, {kRecovery},
     "a -> b had completed no new task"},
    {"FailedForNoReason", [](HistoryBuilder& s) { s.history.recordTaskEnd(s.task(FAILED, kTransport)); s.recover(); },
     {kRecovery}},
    {"CancelledByItsOwner",
     [](HistoryBuilder& s) {
       s.end(s.task(CANCELED, kCanceled), [](TaskRecord& t) { t.aborted_by_app = true; });
       s.recover();
     }},
    {"FailedThoughTcpWorked",
     [](HistoryBuilder& s) { s.addFault(kLosesRdma, 0s, 20s); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); },
     {kRecovery}, "tcp and the control channel"},
    {"FailedThoughOneRailWorked",
     [](HistoryBuilder& s) {
       s.addFault(kFailsData, 0s, 20s, kA, true);
       s.history.recordTaskEnd(s.task(FAILED));
       s.recover();
     },
     {kRecovery}, "rdma and the control channel"},
    {"FailedWithoutRetriesAsOneRailFailed",
     [](HistoryBuilder& s) { s.neverRetry(); s.addFault(kFailsData, 0s, 20s, kA, true); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }},
    {"FailedWithoutRetriesAsAPartitionEndedInTime",
     [](HistoryBuilder& s) { s.neverRetry(); s.addFault(kLosesAll, 5s, 10s); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }},
    {"FailedWithoutRetriesForNoReason",
     [](HistoryBuilder& s) { s.neverRetry(); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); },
     {kRecovery}},
    {"FailedThoughThePeersOtherNicWorked",
     [](HistoryBuilder& s) { s.history.beginFault({&s.scenario.faults[3], kB, kFailsData}); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); },
     {kRecovery}, "rdma and the control channel"},
    {"FailedAsThePeersOnlyNicFailed",
     [](HistoryBuilder& s) { s.history.beginFault({&s.scenario.faults[3], kA, kFailsData}); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }},
    {"FailedWhileOnlyTheStoreWasCutOff",
     [](HistoryBuilder& s) { s.history.beginFault({&s.scenario.faults[4], kA, kLosesAll}); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); },
     {kRecovery}},
    {"FailedAsEveryTransportFailed",
     [](HistoryBuilder& s) { s.addFault(kFailsData, 6s, 7s); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }},
    {"TimedOutThoughThePartitionEndedInTime",
     [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 10s); s.history.recordTaskEnd(s.task(TIMEOUT)); s.recover(); },
     {kRecovery}},
    {"TimedOutAsThePartitionEndedLate",
     [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 12s); s.history.recordTaskEnd(s.task(TIMEOUT)); s.recover(); }},
    {"FailedWithItsBudgetSpent",
     [](HistoryBuilder& s) {
       s.addFault(kLosesAll, 5s, 10s);
       s.end(s.task(FAILED), [](TaskRecord& t) { t.report.failovers = 3; });
       s.recover();
     }},
    {"TimedOutOnAShortDeadline",
     [](HistoryBuilder& s) {
       s.end(s.task(TIMEOUT), [](TaskRecord& t) { t.submitted = TimePoint(15s); });
       s.recover();
     }},
    {"WentOnFailingBesideTcp", [](HistoryBuilder& s) { s.addFault(kLosesRdma, 0s, 20s); s.timeOut(26, 200ms); },
     {kRecovery}, "at 11.100000 s, a -> b went on failing: it had completed no task in 26 batches, though tcp and "
     "the control channel had worked since 6.000000 s"},
    {"WentOnFailingBesideOneRail", [](HistoryBuilder& s) { s.addFault(kFailsData, 0s, 20s, kA, true); s.timeOut(26, 200ms); },
     {kRecovery}, "though rdma"},
    {"FailedForUnderFiveSeconds", [](HistoryBuilder& s) { s.addFault(kLosesRdma, 0s, 20s); s.timeOut(25, 200ms); }},
    {"FailedNineTimesInALongWhile", [](HistoryBuilder& s) { s.timeOut(9, 1s); }},
    {"FailedTenTimesInALongWhile", [](HistoryBuilder& s) { s.timeOut(10, 1s); }, {kRecovery}},
    {"FailedInTwoLargeBatches", [](HistoryBuilder& s) { s.timeOut(1, 6s); s.timeOut(20, 0s); }},
    {"CompletedNowAndThen",
     [](HistoryBuilder& s) { s.timeOut(20, 200ms); s.history.recordTaskEnd(s.task(COMPLETED)); s.timeOut(20, 200ms); }},
    {"WentOnFailingWithNoPath", [](HistoryBuilder& s) { s.addFault(kLosesAll, 0s, 20s); s.timeOut(60, 200ms); }},
    {"WentOnFailingJustAfterAnOutage", [](HistoryBuilder& s) { s.addFault(kLosesAll, 0s, 13s); s.timeOut(60, 200ms); }},
    {"WentOnFailingLongAfterAnOutage", [](HistoryBuilder& s) { s.addFault(kLosesAll, 0s, 12s); s.timeOut(60, 200ms); },
     {kRecovery}, "since 12.200000 s"},
    {"WentOnFailingWithImpossibleDeadlines", [](HistoryBuilder& s) { s.timeOut(60, 200ms, 20us); }},
    {"WentOnFailingWithSomeImpossibleDeadlines",
     [](HistoryBuilder& s) { s.timeOut(5, 1s); s.timeOut(1, 1s, 20us); s.timeOut(5, 1s); }, {kRecovery}},
    {"WentOnFailingOnASlowLink", [](HistoryBuilder& s) { s.timeOut(60, 200ms); }, {}, "", "network: {bandwidth: 10Mbps}"},
    {"WentOnFailingInTinySlices", [](HistoryBuilder& s) { s.timeOut(60, 200ms); }, {}, "",
     "network: {latency: 100us}\nengine: {transports/rdma/slice_size: 256}"},
    {"WentOnFailingThroughStaleHandles",
     [](HistoryBuilder& s) { s.timeOut(60, 200ms, 100ms, [](TaskRecord& t) { t.handle_current = false; }); }},
    {"WentOnBeingCancelled",
     [](HistoryBuilder& s) { s.timeOut(60, 200ms, 100ms, [](TaskRecord& t) { t.aborted_by_app = true; }); }},
    {"WentOnFailingWithNoFailovers", [](HistoryBuilder& s) { s.addFault(kLosesRdma, 0s, 20s); s.timeOut(60, 200ms); },
     {}, "", "engine: {max_failover_attempts: 0}"},
    {"WentOnFailingWithNoNeedOfFailovers", [](HistoryBuilder& s) { s.timeOut(60, 200ms); },
     {kRecovery}, "", "engine: {max_failover_attempts: 0}"},
    {"WentOnFailingAsRailsSharedAQp", [](HistoryBuilder& s) { s.timeOut(60, 200ms); }, {}, "",
     "engine: {transports/rdma/max_endpoints: 1}"},
    {"WentOnFailingAsRailsSharedATinyCq", [](HistoryBuilder& s) { s.timeOut(60, 200ms); }, {}, "",
     "engine: {transports/rdma/cq_size: 16}"},
    {"WentOnFailingAtTheCeilingOnQps", [](HistoryBuilder& s) { s.addFault(kLosesTcp, 0s, 20s); s.timeOut(60, 200ms); },
     {}, "", "hardware: {max_qps: 1}"},
    {"WentOnFailingWellBelowTheCeilings", [](HistoryBuilder& s) { s.addFault(kLosesTcp, 0s, 20s); s.timeOut(60, 200ms); },
     {kRecovery}, "though rdma", "hardware: {max_qps: 100, locked_memory: 1GiB}"},
    {"NeverRecoveredWithOnlyRdmaAndNoLockedMemory", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onRecoveryEnded); },
     {}, "", "transports: rdma\nhardware: {locked_memory: 64KiB}"},
    {"NeverRecoveredThoughTcpNeedsNoLockedMemory", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onRecoveryEnded); },
     {kRecovery}, "", "hardware: {locked_memory: 64KiB}"},

    {"LeftNothing", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{}); }},
    {"LeftAQpAndATimer",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.qps = 1, .timers = 2}); },
     {kLeak}, "QPs: 1, timers: 2"},
    {"HoldsWhatItNeeds",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onResourceCounts, kB, NodeResourceCounts{.qps = 4, .streams = 6}); }},
    {"AccumulatesQps", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onResourceCounts, kB, NodeResourceCounts{.qps = 30}); },
     {kLeak}, "b held 30 QPs"},
    {"CannotSeeStrayClientsLeave", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 7s, kB); s.holdStreams(30, 7s); }},
    {"HoldsMoreThanItsStrayClients", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 7s, kB); s.holdStreams(31, 7s); },
     {kLeak}, "account for 30"},
    {"KeepsStrayClientsThatItSawLeave", [](HistoryBuilder& s) { s.addFault(kLosesRdma, 5s, 7s, kB); s.holdStreams(21, 7s); },
     {kLeak}, "b held 21 streams"},
    {"KeepsStrayClientsThroughAnothersOutage", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 7s, kA); s.holdStreams(21, 7s); },
     {kLeak}, "b held 21 streams"},
    {"KeepsStrayClientsAfterTheOutage", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 7s, kB); s.holdStreams(21, 8100ms); },
     {kLeak}, "b held 21 streams"},
    {"KeepsADeadPeersQp", [](HistoryBuilder& s) { s.holdQpAfterPeerExit(7100ms); }, {kLeak}, "had been gone"},
    {"KeepsADeadPeersQpWhileItShutsDown", [](HistoryBuilder& s) { s.history.recordCall(kB, "shutdown"); s.holdQpAfterPeerExit(7100ms); },
     {kLeak}, "had been gone"},
    {"HasJustLostItsPeer", [](HistoryBuilder& s) { s.holdQpAfterPeerExit(6900ms); }},
    {"CouldNotLearnOfItsPeersExit", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 7s); s.holdQpAfterPeerExit(7100ms); }},
    {"CompletedPastTheBuffer",
     [](HistoryBuilder& s) { s.end(s.task(COMPLETED), [](TaskRecord& t) { t.must_fail = t.out_of_range = true; t.handle_current = false; }); },
     {kContainment}, "aimed past"},

    {"MisusedTheDevice", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onDeviceMisuse, kA, "QP freed twice"); },
     {kCrash}, "QP freed twice"},
    {"FailedAValidCall",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onCallFailed, kA, "freeBatch", Status::NotFound("")); },
     {kCrash}},
    {"Livelock", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onLivelock, 100); }, {kCrash}},
    {"CalledBackOnce",
     [](HistoryBuilder& s) {
       s.history.publish(&RunObserver::onCallback, s.history.recordCall(kA, "shutdown"));
       s.history.recordCall(kB, "openSegment");
       s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{});
     }},
    {"CalledBackTwice",
     [](HistoryBuilder& s) {
       const std::uint64_t id = s.history.recordCall(kA, "shutdown");
       s.history.publish(&RunObserver::onCallback, id);
       s.history.publish(&RunObserver::onCallback, id);
     },
     {kCrash}},
    {"DestroyedWithoutCallingBack",
     [](HistoryBuilder& s) { s.history.recordCall(kA, "openSegment"); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{}); },
     {kCrash}, "a's openSegment"},
    {"NeverUnregistered", [](HistoryBuilder& s) { s.history.recordCall(kA, "unregister"); s.recover(); }, {kCrash}},
    {"NeverShutDown",
     [](HistoryBuilder& s) { s.history.recordCall(kA, "shutdown"); s.history.publish(&RunObserver::onShutdownEnded); }, {kCrash}},
};
// clang-format on

/// Returns the promises whose checkers fired.
std::set<Promise> expectViolations(const CheckerCase& each, Scenario scenario) {
  std::set<Promise> fired;
  SCOPED_TRACE(each.name);
  HistoryBuilder builder{std::move(scenario)};
  std::map<Promise, std::unique_ptr<Checker>> checkers;
  for (const CheckerSpec& spec : checkerSpecs()) {
    builder.history.addObserver(*(checkers[spec.promise] = spec.make(builder.history)));
  }
  each.build(builder);

  for (const auto& [promise, checker] : checkers) {
    const auto& violation = checker->violation();
    EXPECT_EQ(violation.has_value(), each.violated.contains(promise)) << toString(promise);
    if (!violation) continue;
    EXPECT_NE(violation->message.find(each.expected_text), std::string::npos) << violation->message;
    fired.insert(promise);
  }
  return fired;
}

// These are for a library that has no profile.
// clang-format off
const std::vector<CheckerCase> kLibraryCases = {
    {"NotifiedAfterItsTasksCompleted", [](HistoryBuilder& s) { s.completeBatch(); s.notify(1); s.recoverAt(26s); }},
    {"NeverNotified", [](HistoryBuilder& s) { s.completeBatch(); s.recoverAt(26s); }, {kNotification}, "never arrived"},
    {"KilledBeforeItNotified",
     [](HistoryBuilder& s) { s.completeBatch(); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{}); s.recoverAt(26s); }},
    {"FailedAtOnceInAPartition", [](HistoryBuilder& s) { s.addFault(kLosesAll, 5s, 10s); s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }},
    {"FailedWithNoFault", [](HistoryBuilder& s) { s.history.recordTaskEnd(s.task(FAILED)); s.recover(); }, {kRecovery}},
    {"WrotePastTheBufferIntoALocalOne",
     [](HistoryBuilder& s) {
       s.writeOutOfRange(COMPLETED);
       s.history.publish(&RunObserver::onCorruption, Corruption{.location = {.node = kB}, .expected = kScrub1});
     }, {kContainment}},
    {"ChangedALocalBufferThoughItRefusedTheStrayWrite",
     [](HistoryBuilder& s) {
       s.writeOutOfRange(FAILED);
       s.history.publish(&RunObserver::onCorruption, Corruption{.location = {.node = kB}, .expected = kScrub1});
     }, {kFinality}},
    {"LeftMemoryRegistered",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onDeviceMisuse, kA, "memory was freed while registered"); }, {kContainment}},
    {"DestroyedACqInUse",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onDeviceMisuse, kA, "a CQ that a QP still uses"); }, {kLeak}},
    {"LeftAQp", [](HistoryBuilder& s) { s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.qps = 1}); }, {kLeak}},
    {"KeepsADeadPeersQp", [](HistoryBuilder& s) { s.history.recordCall(kA, "shutdown"); s.holdQpAfterPeerExit(7100ms); }, {kLeak}, "had been gone"},
    {"IsStillShuttingDown", [](HistoryBuilder& s) { s.history.recordCall(kB, "shutdown"); s.holdQpAfterPeerExit(7100ms); }},
    {"LeftAQpAfterASlowShutdown",
     [](HistoryBuilder& s) {
       s.history.recordCall(kB, "shutdown");
       s.holdQpAfterPeerExit(7100ms);
       s.history.publish(&RunObserver::onNodeExited, kB, NodeResourceCounts{.qps = 1});
     }, {kLeak}, "left behind QPs: 1"},
    {"KeepsADeadPeersQpAfterItsOwnRestart",
     [](HistoryBuilder& s) {
       s.history.recordCall(kB, "shutdown");
       s.history.publish(&RunObserver::onNodeStarted, kB);
       s.holdQpAfterPeerExit(7100ms);
     }, {kLeak}, "had been gone"},
    {"LeftAQpThatAFaultKept",
     [](HistoryBuilder& s) {
       s.history.beginFault({&s.scenario.faults.back(), kA, kLosesRdma, TimePoint(), TimePoint(1s)});
       s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.qps = 1});
     }},
    {"LeftTheWatchOfADeviceThatWouldNotClose",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_fail"); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.contexts = 1, .watches = 1}); }},
    {"LeftAWatchOfNoSuchDevice",
     [](HistoryBuilder& s) { s.addFaultOf("verbs_fail"); s.history.publish(&RunObserver::onNodeExited, kA, NodeResourceCounts{.contexts = 1, .watches = 2}); }, {kLeak}},
    {"DeregisteredUnderAReceive",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onDeviceMisuse, kA, "deregMr of lkey 1 under unfinished work"); }},
    {"OverranACq",
     [](HistoryBuilder& s) { s.history.publish(&RunObserver::onDeviceMisuse, kA, "a CQ was overrun"); }, {kCrash}},
    {"DestroyedTheCqOfAQpThatAFaultKept",
     [](HistoryBuilder& s) {
       s.history.beginFault({&s.scenario.faults.back(), kA, kLosesRdma, TimePoint(), TimePoint(1s)});
       s.history.publish(&RunObserver::onDeviceMisuse, kA, "a CQ that a QP still uses");
     }},
};
// clang-format on

TEST(Checkers, AskOfALibraryOnlyWhatItsInterfaceCanPromise) {
  for (const CheckerCase& each : kLibraryCases) {
    Scenario scenario = twoNodes("");
    for (NodeSpec& node : scenario.nodes) node.capabilities = {.retries_tasks = true};
    expectViolations(each, std::move(scenario));
  }
}

/// Returns how many of a resource node a may hold, if it loses one with each of its tasks.
std::size_t leakedUntilCaught(const Scenario& scenario, std::size_t NodeResourceCounts::* count) {
  HistoryBuilder builder{scenario};
  const std::vector<CheckerSpec> specs = checkerSpecs();
  const auto checker =
      std::ranges::find(specs, kLeak, &CheckerSpec::promise)->make(builder.history);
  NodeResourceCounts held;
  while (!checker->violation() && held.*count < 10'000) {
    ++(held.*count);
    checker->onResourceCounts(kA, held);
  }
  return held.*count - 1;
}

TEST(Checkers, SharedMemoryAndExtraCallersRaiseLeaksBoundsOnlyByWhatTheyUse) {
  const Scenario plain = twoNodes("transports: [rdma, tcp]");
  const Scenario shm = twoNodes("transports: [shm, rdma, tcp]");
  Scenario callers = plain;
  callers.nodes[kA].extra_callers = 3;
  const auto added = [&](const Scenario& scenario, std::size_t NodeResourceCounts::* count) {
    const std::size_t leaked = leakedUntilCaught(scenario, count);
    EXPECT_LT(leaked, 500U);
    constexpr std::size_t kSafetyFactor = 4;
    return (leaked - leakedUntilCaught(plain, count)) / kSafetyFactor;
  };
  // A worker for each batch's buffer.
  EXPECT_EQ(added(shm, &NodeResourceCounts::executors), plain.flows[0].inflight.high + 1);
  EXPECT_EQ(added(shm, &NodeResourceCounts::mrs), 0U);
  // A ring in each direction has a timer and a watch.
  EXPECT_EQ(added(shm, &NodeResourceCounts::timers), 2U);
  EXPECT_EQ(added(shm, &NodeResourceCounts::watches), 2U);
  // Each caller has a timer, an MR on both NICs, and a worker for each MR and for its call.
  EXPECT_EQ(added(callers, &NodeResourceCounts::timers), 3U);
  EXPECT_EQ(added(callers, &NodeResourceCounts::mrs), 3U * 2);
  EXPECT_EQ(added(callers, &NodeResourceCounts::executors), 3U * 3);
  EXPECT_EQ(added(callers, &NodeResourceCounts::qps), 0U);
  EXPECT_EQ(added(callers, &NodeResourceCounts::streams), 0U);

  for (const Scenario& scenario : {shm, callers}) {
    expectViolations({"LeftOneOfEach",
                      [](HistoryBuilder& s) {
                        s.history.publish(
                            &RunObserver::onNodeExited, kA,
                            NodeResourceCounts{.mrs = 1, .timers = 1, .executors = 1});
                      },
                      {kLeak},
                      "MRs: 1, timers: 1, executors: 1"},
                     scenario);
  }
}

TEST(Checkers, EachFiresOnItsOwnPromiseAndStaysQuietOtherwise) {
  std::set<Promise> fired;
  for (const CheckerCase& each : kCases) {
    fired.merge(expectViolations(each, twoNodes(each.scenario_keys)));
  }
  EXPECT_EQ(fired.size(), static_cast<std::size_t>(kExpect));
}

}  // namespace
}  // namespace moonquake::harness
