#include "harness/workload/workload_app.h"

#include "harness/workload/flow_sender.h"
#include "harness/workload/verbs_teardown_faults.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

namespace moonquake::harness {
namespace {

constexpr Duration kNotificationPollInterval = std::chrono::milliseconds(1);
constexpr Duration kRetryDelay = std::chrono::milliseconds(10);

bool includes(std::span<const NodeIndex> peers, NodeIndex node) {
  return peers.empty() || std::ranges::count(peers, node) > 0;
}

NotificationRecord parseNotification(const WorkloadNode& node, const Notification& notification) {
  NotificationRecord record{.node = node.index};
  const auto sender = node.notifying_pairs.find(notification.name);
  const std::string& text = notification.msg;
  std::from_chars(text.data(), text.data() + text.size(), record.batch);
  if (sender == node.notifying_pairs.end() || text != std::to_string(record.batch)) return record;

  const FlowPair& flow_pair = *sender->second;
  if (record.batch == 0 || record.batch > flow_pair.batches) return record;
  record.flow_pair = flow_pair.index;
  record.task_missing_data = flow_pair.taskMissingData(record.batch);
  return record;
}

}  // namespace

WorkloadApp::WorkloadApp(RunHistory& history, WorkloadNode& node, AppOptions app_options)
    : history_(history),
      node_(node),
      app_options_(std::move(app_options)),
      executor_(app_options_.env->makeExecutor("app")),
      engine_(app_options_.start_engine(app_options_.config)),
      register_timer_(executor_->makeTimer([this] { registerServedRegion(); })),
      notification_timer_(executor_->makeTimer([this] { pollNotifications(); })) {
  node_.app = this;
  ++node_.incarnation;
  node_.served_region.markUnregistered();
  if (const Duration wait = history_.scenario().nodes[node_.index].register_after;
      wait > Duration(0)) {
    register_at_ =
        std::min(std::max(history_.now(), history_.trafficStart()) + wait, history_.healTime());
  }
  if (expectOk("starting the engine", engine_->startStatus())) {
    registerServedRegion();
    if (!node_.notifying_pairs.empty()) pollNotifications();
    for (FlowPair* flow_pair : node_.outgoing)
      senders_.push_back(std::make_unique<FlowSender>(*this, *flow_pair));
  }
  executor_->start();
}

WorkloadApp::~WorkloadApp() {
  drainNotifications();
  node_.app = nullptr;
  node_.last_exit = history_.now();
  stopping_ = destroyed_ = true;
  engine_.reset();
  executor_->stop();
  for (const auto& sender : senders_) sender->abandon();
  for (FlowPair* flow_pair : node_.incoming) flow_pair->fences_ended = flow_pair->fences_begun;
  for (SlotRegion* region : regions()) region->poison();
}

std::size_t WorkloadApp::reregister() {
  std::size_t count = 0;
  for (SlotRegion* region : regions()) {
    if (region->state() != SlotRegion::State::kRegistered) continue;
    unregister(*region);
    ++count;
  }
  return count;
}

std::size_t WorkloadApp::cancelBatches(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target())) count += sender->cancelBatches();
  }
  return count;
}

std::size_t WorkloadApp::freeBatches(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target())) count += sender->freeBatches();
  }
  return count;
}

std::size_t WorkloadApp::aimOutOfRange(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target()) && sender->aimOutOfRange()) ++count;
  }
  return count;
}

std::size_t WorkloadApp::fence(std::span<const NodeIndex> peers, bool by_alias) {
  if (node_.served_region.state() != SlotRegion::State::kRegistered) return 0;
  std::set<NodeIndex> senders;
  for (const FlowPair* flow_pair : node_.incoming) {
    if (includes(peers, flow_pair->source.index)) senders.insert(flow_pair->source.index);
  }
  senders.erase(node_.index);
  for (const NodeIndex peer : senders) fenceOne(peer, by_alias);
  return senders.size();
}

void WorkloadApp::fenceOne(NodeIndex peer, bool by_alias) {
  std::vector<FlowPair*> flow_pairs = node_.incoming;
  std::erase_if(flow_pairs,
                [peer](const FlowPair* flow_pair) { return flow_pair->source.index != peer; });
  for (FlowPair* flow_pair : flow_pairs) ++flow_pair->fences_begun;
  std::string name = segmentName(peer);
  if (by_alias) name.insert(name.rfind(':'), ".");
  callFence(name, flow_pairs);
}

void WorkloadApp::callFence(const std::string& name, const std::vector<FlowPair*>& flow_pairs) {
  if (stopping_) return;
  const bool known = std::ranges::any_of(
      flow_pairs, [this](const FlowPair* flow_pair) { return flow_pair->last_opened > started_; });
  const VerbsTeardownFaults faults(history_, node_.index, history_.now());
  const auto fenced = [this, name, flow_pairs, known, faults](const Status& status) {
    if (stopping_) return;
    // kNotFound means that the peer has no handle on this process. Its slots are then reused as
    // after a fence, and `finality` detects it if that status was wrong.
    const bool no_handle = status.code() == Status::Code::kNotFound && !known;
    if (status.code() == Status::Code::kUnavailable && faults.mayKeepQpsRunning()) {
      return retryLater("fencePeer", status,
                        [this, name, flow_pairs] { callFence(name, flow_pairs); });
    }
    if (!no_handle && !expectOk("fencePeer", status)) return;
    for (FlowPair* flow_pair : flow_pairs) {
      ++flow_pair->fences_ended;
      if (node_.served_region.state() == SlotRegion::State::kUnregistered) continue;
      for (BatchBuffers& buffers : flow_pair->batch_buffers) buffers.reclaim();
    }
  };
  engine_->fencePeer(name, trackCallback("fencePeer", fenced));
}

void WorkloadApp::shutdown(const Closure& done) {
  drainNotifications();
  stopping_ = true;
  for (SlotRegion* region : regions()) region->beginUnregistration();
  callShutdown(done);
}

void WorkloadApp::callShutdown(const Closure& done) {
  awaitRegistration();
  const VerbsTeardownFaults faults(history_, node_.index, history_.now());
  engine_->shutdown(trackCallback("shutdown", [this, done, faults](const Status& status) {
    if (!status.ok() && faults.mayFailShutdown()) {
      return retryLater("shutdown", status, [this, done] { callShutdown(done); });
    }
    finishShutdown(status);
    done();
  }));
}

void WorkloadApp::retryLater(std::string_view call, const Status& why, Closure retry) {
  history_.note(history_.name(node_.index), std::string(call) + ": " + why.ToString());
  if (!retry_timer_) {
    retry_timer_ = executor_->makeTimer([this] {
      for (const Closure& each : std::exchange(retries_, {})) {
        if (!destroyed_) each();
      }
    });
  }
  if (retries_.empty()) retry_timer_->arm(history_.now() + kRetryDelay);
  retries_.push_back(std::move(retry));
}

void WorkloadApp::finishShutdown(const Status& status) {
  if (engine_->startStatus().ok()) expectOk("shutdown", status);
  for (const auto& sender : senders_) sender->finishAfterShutdown();
  for (SlotRegion* region : regions()) region->poison();
}

bool WorkloadApp::drainNotifications() {
  if (engine_->halted()) return false;
  std::vector<Notification> notifications;
  if (!node_.notifying_pairs.empty() && !stopping_) {
    expectOk("receiveNotification", engine_->receiveNotification(notifications));
  }
  for (const Notification& notification : notifications) {
    history_.publish(&RunObserver::onNotification, parseNotification(node_, notification));
  }
  return true;
}

void WorkloadApp::publishFallbacks(TimePoint when) {
  if (engine_->halted()) return;
  const std::uint64_t total = engine_->countFallbacks();
  if (total <= fallbacks_) return;
  history_.publish(&RunObserver::onFallbacks, node_.index, total - fallbacks_, when);
  fallbacks_ = total;
}

void WorkloadApp::post(Closure closure) {
  executor_->post([this, closure = std::move(closure)] {
    if (!destroyed_) closure();
  });
}

bool WorkloadApp::expectOk(std::string_view call, const Status& status) {
  if (!status.ok()) history_.publish(&RunObserver::onCallFailed, node_.index, call, status);
  return status.ok();
}

bool WorkloadApp::ensureRegistered(SlotRegion& region, Permission permission) {
  if (node_.keep_unregistered_depth > 0) return false;
  if (region.state() == SlotRegion::State::kRegistered) return true;
  region.beginRegistration();
  if (&region == &node_.served_region) {
    for (FlowPair* flow_pair : node_.incoming) {
      for (BatchBuffers& buffers : flow_pair->batch_buffers) buffers.carryOver();
    }
  }
  const auto memory = region.memory();
  const Status status = engine_->registerLocalMemory(memory.data(), memory.size(), permission);
  registered_at_ = app_options_.env->now();
  if (!status.ok()) {
    history_.note(history_.name(node_.index), "registerLocalMemory: " + status.ToString());
    region.poison();
  }
  publishFallbacks(history_.now());
  return status.ok();
}

void WorkloadApp::awaitRegistration() {
  const Duration left = registered_at_ - app_options_.env->now();
  if (left > Duration(0)) app_options_.env->sleepFor(left);
}

void WorkloadApp::unregister(SlotRegion& region) {
  awaitRegistration();
  region.beginUnregistration();
  const VerbsTeardownFaults faults(history_, node_.index, history_.now());
  const auto on_done = [this, &region, faults](const Status& status) {
    // A shutdown may overtake this call, and the shutdown then releases the memory.
    if (stopping_ && !status.ok()) return;
    const bool may_be_driver = status.code() == Status::Code::kUnavailable ||
                               (!status.ok() && !node_.capabilities.reports_failure_reasons);
    const bool excused = may_be_driver && faults.mayKeepMemoryReachable();
    if (excused || !expectOk("unregisterLocalMemory", status)) {
      if (!excused && node_.capabilities.accepts_every_correct_call) return;
      return retryLater("unregisterLocalMemory", status, [this, &region] {
        if (!stopping_) unregister(region);
      });
    }
    region.poison();
    if (stopping_) return;
    app_options_.on_unregistered(region.memory());
    if (&region == &node_.served_region) registerServedRegion();
    for (const auto& sender : senders_) sender->submitDueBatches();
  };
  app_options_.on_unregistering(region.memory());
  engine_->unregisterLocalMemory(region.memory().data(), region.memory().size(),
                                 trackCallback("unregisterLocalMemory", on_done));
}

void WorkloadApp::registerServedRegion() {
  if (stopping_ || node_.served_region.memory().empty()) return;
  if (history_.now() < register_at_) return register_timer_->arm(register_at_);
  if (ensureRegistered(node_.served_region, kGlobalReadWrite)) {
    register_backoff_.reset();
  } else {
    register_timer_->arm(app_options_.env->now() + register_backoff_.next());
  }
}

void WorkloadApp::pollNotifications() {
  drainNotifications();
  notification_timer_->arm(history_.now() + kNotificationPollInterval);
}

std::vector<SlotRegion*> WorkloadApp::regions() const {
  std::vector<SlotRegion*> all{&node_.served_region};
  for (FlowPair* flow_pair : node_.outgoing) {
    for (BatchBuffers& buffers : flow_pair->batch_buffers) all.push_back(&buffers.local());
  }
  return all;
}

}  // namespace moonquake::harness
