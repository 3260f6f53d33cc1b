#include "harness/workload/workload_app.h"

#include "harness/workload/driver_faults.h"
#include "harness/workload/flow_sender.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <utility>

namespace moonquake::harness {
namespace {

constexpr Duration kListenEvery = std::chrono::milliseconds(1);
constexpr Duration kRetryAfter = std::chrono::milliseconds(10);

bool includes(std::span<const NodeIndex> peers, NodeIndex node) {
  return peers.empty() || std::ranges::count(peers, node) > 0;
}

Notice readNotice(const Member& member, const Notification& notification) {
  Notice notice{.node = member.index};
  const auto sender = member.notifiers.find(notification.name);
  const std::string& text = notification.msg;
  std::from_chars(text.data(), text.data() + text.size(), notice.batch);
  if (sender == member.notifiers.end() || text != std::to_string(notice.batch)) return notice;

  const Lane& lane = *sender->second;
  if (notice.batch == 0 || notice.batch > lane.batches) return notice;
  notice.lane = lane.index;
  notice.early_for = lane.taskLackingData(notice.batch);
  return notice;
}

}  // namespace

App::App(History& history, Member& member, Platform platform)
    : history_(history),
      member_(member),
      platform_(std::move(platform)),
      executor_(platform_.env->makeExecutor("app")),
      engine_(platform_.start_engine(platform_.config)),
      serve_timer_(executor_->makeTimer([this] { serve(); })),
      listen_timer_(executor_->makeTimer([this] { listen(); })) {
  member_.app = this;
  ++member_.lives;
  member_.served.markVacated();
  if (const Duration wait = history_.scenario().nodes[member_.index].register_after;
      wait > Duration(0)) {
    serves_from_ = std::min(std::max(history_.now(), history_.origin()) + wait, history_.healing());
  }
  if (insist("starting the engine", engine_->startStatus())) {
    serve();
    if (!member_.notifiers.empty()) listen();
    for (Lane* lane : member_.outgoing) senders_.push_back(std::make_unique<Sender>(*this, *lane));
  }
  executor_->start();
}

App::~App() {
  collectNotices();
  member_.app = nullptr;
  member_.last_exit = history_.now();
  stopping_ = gone_ = true;
  engine_.reset();
  executor_->stop();
  for (const auto& sender : senders_) sender->abandon();
  for (Lane* lane : member_.incoming) lane->fences_ended = lane->fences_begun;
  for (Region* region : regions()) region->poison();
}

std::size_t App::reregister() {
  std::size_t count = 0;
  for (Region* region : regions()) {
    if (region->state() != Region::State::kRegistered) continue;
    withdraw(*region);
    ++count;
  }
  return count;
}

std::size_t App::cancelBatches(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target())) count += sender->cancelBatches();
  }
  return count;
}

std::size_t App::freeBatches(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target())) count += sender->freeBatches();
  }
  return count;
}

std::size_t App::misaim(std::span<const NodeIndex> peers) {
  std::size_t count = 0;
  for (const auto& sender : senders_) {
    if (includes(peers, sender->target()) && sender->misaim()) ++count;
  }
  return count;
}

std::size_t App::fence(std::span<const NodeIndex> peers, bool by_alias) {
  if (member_.served.state() != Region::State::kRegistered) return 0;
  std::set<NodeIndex> senders;
  for (const Lane* lane : member_.incoming) {
    if (includes(peers, lane->source.index)) senders.insert(lane->source.index);
  }
  senders.erase(member_.index);
  for (const NodeIndex peer : senders) fenceOne(peer, by_alias);
  return senders.size();
}

void App::fenceOne(NodeIndex peer, bool by_alias) {
  std::vector<Lane*> lanes = member_.incoming;
  std::erase_if(lanes, [peer](const Lane* lane) { return lane->source.index != peer; });
  for (Lane* lane : lanes) ++lane->fences_begun;
  std::string name = segmentName(peer);
  if (by_alias) name.insert(name.rfind(':'), ".");
  callFence(name, lanes);
}

void App::callFence(const std::string& name, const std::vector<Lane*>& lanes) {
  if (stopping_) return;
  const bool known =
      std::ranges::any_of(lanes, [this](const Lane* lane) { return lane->last_opened > started_; });
  const DriverFaults faults(history_, member_.index, history_.now());
  const auto fenced = [this, name, lanes, known, faults](const Status& status) {
    if (stopping_) return;
    // That answer says that the peer has no handle on this process, so its slots are reused as they
    // are after a fence, and `finality` finds out if it was wrong.
    const bool no_handle = status.code() == Status::Code::kNotFound && !known;
    if (status.code() == Status::Code::kUnavailable && faults.keepQpsRunning()) {
      return retryLater("fencePeer", status, [this, name, lanes] { callFence(name, lanes); });
    }
    if (!no_handle && !insist("fencePeer", status)) return;
    for (Lane* lane : lanes) {
      ++lane->fences_ended;
      if (member_.served.state() == Region::State::kAbsent) continue;
      for (Seat& seat : lane->seats) seat.reclaim();
    }
  };
  engine_->fencePeer(name, reply("fencePeer", fenced));
}

void App::shutdown(const Closure& done) {
  collectNotices();
  stopping_ = true;
  for (Region* region : regions()) region->beginWithdrawal();
  callShutdown(done);
}

void App::callShutdown(const Closure& done) {
  const DriverFaults faults(history_, member_.index, history_.now());
  engine_->shutdown(reply("shutdown", [this, done, faults](const Status& status) {
    if (!status.ok() && faults.keepObjects()) {
      return retryLater("shutdown", status, [this, done] { callShutdown(done); });
    }
    finishShutdown(status);
    done();
  }));
}

void App::retryLater(std::string_view call, const Status& why, Closure retry) {
  history_.note(history_.name(member_.index), std::string(call) + ": " + why.ToString());
  if (!retry_timer_) {
    retry_timer_ = executor_->makeTimer([this] {
      for (const Closure& each : std::exchange(retries_, {})) {
        if (!gone_) each();
      }
    });
  }
  if (retries_.empty()) retry_timer_->arm(history_.now() + kRetryAfter);
  retries_.push_back(std::move(retry));
}

void App::finishShutdown(const Status& status) {
  if (engine_->startStatus().ok()) insist("shutdown", status);
  for (const auto& sender : senders_) sender->windUp();
  for (Region* region : regions()) region->poison();
}

bool App::collectNotices() {
  if (engine_->halted()) return false;
  std::vector<Notification> notifications;
  if (!member_.notifiers.empty() && !stopping_) {
    insist("receiveNotification", engine_->receiveNotification(notifications));
  }
  for (const Notification& notification : notifications) {
    history_.tell(&Witness::notified, readNotice(member_, notification));
  }
  return true;
}

void App::post(Closure closure) {
  executor_->post([this, closure = std::move(closure)] {
    if (!gone_) closure();
  });
}

bool App::insist(std::string_view call, const Status& status) {
  if (!status.ok()) history_.tell(&Witness::callFailed, member_.index, call, status);
  return status.ok();
}

bool App::ensureRegistered(Region& region, Permission permission) {
  if (member_.withholds > 0) return false;
  if (region.state() == Region::State::kRegistered) return true;
  region.renew();
  if (&region == &member_.served) {
    for (Lane* lane : member_.incoming) {
      for (Seat& seat : lane->seats) seat.carryOver();
    }
  }
  const auto memory = region.memory();
  const Status status = engine_->registerLocalMemory(memory.data(), memory.size(), permission);
  if (!status.ok()) {
    history_.note(history_.name(member_.index), "registerLocalMemory: " + status.ToString());
    region.poison();
  }
  return status.ok();
}

void App::withdraw(Region& region) {
  region.beginWithdrawal();
  const DriverFaults faults(history_, member_.index, history_.now());
  const auto taken_back = [this, &region, faults](const Status& status) {
    // A shutdown may overtake the call, and then it is the shutdown that frees the memory.
    if (stopping_ && !status.ok()) return;
    if (status.code() == Status::Code::kUnavailable && faults.keepMemoryReachable()) {
      return retryLater("unregisterLocalMemory", status, [this, &region] {
        if (!stopping_) withdraw(region);
      });
    }
    if (!insist("unregisterLocalMemory", status)) return;
    region.poison();
    if (stopping_) return;
    platform_.on_unregistered(region.memory());
    if (&region == &member_.served) serve();
    for (const auto& sender : senders_) sender->feed();
  };
  engine_->unregisterLocalMemory(region.memory().data(), region.memory().size(),
                                 reply("unregisterLocalMemory", taken_back));
}

void App::serve() {
  if (stopping_ || member_.served.memory().empty()) return;
  if (history_.now() < serves_from_) return serve_timer_->arm(serves_from_);
  if (ensureRegistered(member_.served, kGlobalReadWrite)) {
    serve_backoff_.reset();
  } else {
    serve_timer_->arm(history_.now() + serve_backoff_.next());
  }
}

void App::listen() {
  collectNotices();
  listen_timer_->arm(history_.now() + kListenEvery);
}

std::vector<Region*> App::regions() const {
  std::vector<Region*> all{&member_.served};
  for (Lane* lane : member_.outgoing) {
    for (Seat& seat : lane->seats) all.push_back(&seat.local());
  }
  return all;
}

}  // namespace moonquake::harness
