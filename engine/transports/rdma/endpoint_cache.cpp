#include "engine/transports/rdma/endpoint_cache.h"

#include <algorithm>
#include <utility>

namespace moonquake::rdma {
namespace {

using namespace std::chrono_literals;

// Long against a handshake, and short against a deadline.
constexpr Duration kTurn = 10ms;
// A further rail to one peer is not worth another peer's endpoint that is still in use.
constexpr Duration kDisused = 100ms;
constexpr Duration kReviewEvery = 1ms;

}  // namespace

EndpointCache::EndpointCache(const Runtime& runtime)
    : runtime_(runtime), timer_(runtime.network.makeTimer([this] { serveWaiters(); })) {}

void EndpointCache::move(Tenant& tenant, std::list<Tenant*>* to) {
  if (tenant.list_ != nullptr) tenant.list_->erase(tenant.place_);
  tenant.list_ = to;
  if (to != nullptr) tenant.place_ = to->insert(to->end(), &tenant);
  tenant.leaving_ = false;
}

void EndpointCache::ask(Tenant& tenant) {
  if (tenant.list_ != nullptr) return;
  if (!tenant.starving()) {
    if (mayTakePlace(tenant)) admit(tenant);
    return;
  }
  if (waiters_.empty() && makeRoom(0ms)) return admit(tenant);
  move(tenant, &waiters_);
  timer_->arm(runtime_.env.now());
}

// The last place is kept for whoever has been asking longest. A dead rail would otherwise take its
// own place back after each probe, and one that works would never be tried.
bool EndpointCache::mayTakePlace(Tenant& tenant) {
  const TimePoint now = runtime_.env.now();
  if (now - last_asked_ > 2 * kAskEvery) longest_asking_ = TimePoint::max();
  const bool first = tenant.asking_since_ <= longest_asking_;
  const bool plenty = tenants_.size() + 1 < runtime_.settings.rdma.max_endpoints;
  if (waiters_.empty() && (first || plenty) && makeRoom(kDisused)) return true;

  tenant.asking_since_ = std::min(tenant.asking_since_, now);
  if (first) {
    longest_asking_ = tenant.asking_since_;
    last_asked_ = now;
  }
  return false;
}

void EndpointCache::remove(Tenant& tenant) {
  onDrained();
  move(tenant, nullptr);
}

void EndpointCache::onUsed(Tenant& tenant, TimePoint now) {
  tenant.used_at_ = now;
  tenants_.splice(tenants_.end(), tenants_, tenant.place_);
}

void EndpointCache::onDrained() {
  if (!waiters_.empty()) timer_->arm(runtime_.env.now());
}

bool EndpointCache::makeRoom(Duration idle_for) {
  if (tenants_.size() < runtime_.settings.rdma.max_endpoints) return true;
  const auto idle = std::ranges::find_if(tenants_, [](const Tenant* t) { return t->idle(); });
  const TimePoint now = runtime_.env.now();
  if (idle != tenants_.end() && now - (*idle)->used_at_ >= idle_for) {
    (*idle)->moveOut();
    return true;
  }
  return !waiters_.empty() && removeUnconnected(now);
}

bool EndpointCache::removeUnconnected(TimePoint now) {
  // A suspect's turn may be long, so only one at a time may make others wait.
  const bool sound_one_waits = !std::ranges::all_of(waiters_, &Tenant::suspect);
  bool saw_suspect = false;
  for (Tenant* tenant : tenants_) {
    if (tenant->overdue(now)) {
      tenant->throwOut();
      return true;
    }
    if (sound_one_waits && tenant->suspect() && std::exchange(saw_suspect, true)) {
      suspects_turn_ = false;
      tenant->moveOut();
      return true;
    }
  }
  return false;
}

void EndpointCache::admit(Tenant& tenant) {
  if (std::exchange(tenant.asking_since_, TimePoint::max()) <= longest_asking_) {
    longest_asking_ = TimePoint::max();
  }
  move(tenant, &tenants_);
  tenant.used_at_ = runtime_.env.now();
  tenant.moveIn(!waiters_.empty());
}

EndpointCache::Tenant& EndpointCache::nextWaiter() {
  const auto due = std::ranges::find_if(
      waiters_, [this](const Tenant* t) { return t->suspect() == suspects_turn_; });
  Tenant& next = due == waiters_.end() ? *waiters_.front() : **due;
  suspects_turn_ = !next.suspect();
  return next;
}

void EndpointCache::serveWaiters() {
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    Tenant& tenant = **waiter++;
    if (!tenant.starving()) move(tenant, nullptr);
  }
  while (!waiters_.empty() && makeRoom(0ms)) admit(nextWaiter());

  // Those that are leaving already go on, so that a busy cache cannot keep changing its mind.
  const TimePoint now = runtime_.env.now();
  std::size_t wanted = waiters_.size();
  for (Tenant* tenant : tenants_) {
    if (!tenant->leaving_) continue;
    if (wanted > 0) {
      --wanted;
    } else {
      tenant->leaving_ = false;
      tenant->stay();
    }
  }
  for (Tenant* tenant : tenants_) {
    if (wanted == 0 || tenant->leaving_ || tenant->readySince() > now - kTurn) continue;
    tenant->leaving_ = true;
    --wanted;
  }
  if (!waiters_.empty()) timer_->arm(now + kReviewEvery);
}

}  // namespace moonquake::rdma
