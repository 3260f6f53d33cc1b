#include "engine/transports/common/builtin_transport.h"

#include <algorithm>

#include "engine/util/await.h"

namespace moonquake {
namespace {

struct JobList final : Transport::SubBatch {
  struct Entry {
    std::shared_ptr<Job> job;  ///< Null if it was finished at once.
    std::size_t length = 0;
  };

  std::size_t size() const override { return entries.size(); }

  std::vector<Entry> entries;
  std::shared_ptr<const Closure> on_end;  ///< A copy of `on_progress` that the jobs can share.
};

const JobList::Entry* findEntry(Transport::SubBatchRef batch, int task_id) {
  const auto& entries = static_cast<JobList*>(batch)->entries;
  return static_cast<std::size_t>(task_id) < entries.size() ? &entries[task_id] : nullptr;
}

bool sameBufferAndLane(const Route& a, const Route& b) {
  return a.peer == b.peer && a.local_region == b.local_region && a.staged_here == b.staged_here &&
         a.staged_there == b.staged_there;
}

Status notInstalled() { return Status::Unavailable("the transport is not installed"); }

}  // namespace

NetTransport::NetTransport(TransportType type) : type_(type) { caps.dram_to_dram = true; }

Status NetTransport::install(std::string&, std::shared_ptr<ControlService> control,
                             std::shared_ptr<Topology>, std::shared_ptr<Config>) {
  if (const Lock lock(mutex_); installed_) return {};
  if (!control) return Status::InvalidArgument("only its engine can install a built-in transport");
  control_ = control.get();
  if (Status status = start(); !status.ok()) return status;
  copier_.emplace(runtime().network);
  device_copier_.emplace(runtime());
  const Lock lock(mutex_);
  installed_ = true;
  return {};
}

Status NetTransport::uninstall() {
  const Lock pinning(pin_mutex_);
  bool was_installed = false;
  {
    const Lock lock(mutex_);
    was_installed = installed_;
  }
  if (!was_installed && !release_due_) return {};
  if (was_installed) closeEverything();
  const Status unpinned = unpinAll();
  if (was_installed) stop();

  const bool last = control_->last_uninstall;
  if (last && !unpinned.ok()) {
    left_buffers_pinned_ = true;
    const Lock lock(mutex_);
    leaving_.clear();
  }
  const Status released = unpinned.ok() || last ? release(last) : Status();
  if (last) runtime().stuck.forget(type_);
  const Status& status = unpinned.ok() ? released : unpinned;
  release_due_ = !status.ok() && !last;
  return status;
}

void NetTransport::closeEverything() {
  const Failure cause = shutDownFailure();
  forEachLaneAndRelay([&cause](Lane& lane) { lane.abandon(cause); });
  control_->peers.forEach([this](Peer& peer) {
    peer.relay(type_).reset();
    peer.link(type_).reset();
  });
  control_->stagers.at(type_) = nullptr;
  control_->reception.forEachVisitor([this](Visitor& visitor) { visitor.closeAll(type_); });
  copier_->abandon(cause);
  copier_.reset();
  device_copier_->abandon(cause);
  device_copier_.reset();

  std::vector<Order> unseen;
  {
    const Lock lock(mutex_);
    index_.clear();
    leaving_.merge(buffers_);
    installed_ = false;
    installation_.renew();
    unseen.swap(orders_);
  }
  for (const Order& order : unseen) order.job->doom(cause);
}

void NetTransport::forEachLane(const std::function<void(Lane&)>& visit) {
  control_->peers.forEach([&](Peer& peer) {
    if (const auto& link = peer.link(type_)) visit(static_cast<Lane&>(*link));
  });
}

void NetTransport::forEachLaneAndRelay(const std::function<void(Lane&)>& visit) {
  control_->peers.forEach([&](Peer& peer) {
    if (const auto& relay = peer.relay(type_)) visit(static_cast<Lane&>(*relay));
  });
  forEachLane(visit);
}

Lane& NetTransport::laneFor(Peer& peer, const Route&) {
  std::unique_ptr<PeerLink>& link = peer.link(type_);
  if (!link) link = makeLane(peer);
  return static_cast<Lane&>(*link);
}

Status NetTransport::allocateSubBatch(SubBatchRef& batch, std::size_t) {
  batch = new JobList;
  return {};
}

Status NetTransport::freeSubBatch(SubBatchRef& batch) {
  // For a wrapper that does not pass `abortTask` on.
  const auto& entries = static_cast<JobList*>(batch)->entries;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].job) abortTask(batch, static_cast<int>(i));
  }
  delete std::exchange(batch, nullptr);
  return {};
}

Status NetTransport::submitTransferTasks(SubBatchRef batch, const std::vector<Request>& requests) {
  if (!std::ranges::all_of(requests, [](const Request& r) { return r.route != nullptr; })) {
    return Status::InvalidArgument("a built-in transport takes only its engine's requests");
  }
  auto& list = *static_cast<JobList*>(batch);
  if (list.entries.empty()) list.entries.reserve(requests.size());
  const std::size_t finished = finishAtOnce(requests);
  for (std::size_t i = 0; i < finished; ++i)
    list.entries.emplace_back().length = requests[i].length;
  if (finished > 0 && list.on_progress) list.on_progress();
  if (finished == requests.size()) return {};

  if (!list.on_end) list.on_end = std::make_shared<const Closure>(list.on_progress);
  const std::size_t first = list.size();
  // The list holds them all to its end, so they may as well share one allocation.
  const auto jobs = std::make_shared<std::vector<std::optional<Job>>>(requests.size() - finished);
  for (auto place = jobs->begin(); const Request& request : std::span(requests).subspan(finished)) {
    list.entries.push_back({{jobs, &place++->emplace(request, list.on_end)}, request.length});
  }

  const Lock lock(mutex_);
  if (!installed_) {
    list.entries.resize(first);
    return notInstalled();
  }
  postOrders();
  if (orders_.empty()) orders_.reserve(list.size() - first);
  for (std::size_t i = first; i < list.size(); ++i) orders_.push_back({list.entries[i].job});
  return {};
}

Status NetTransport::getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) {
  const JobList::Entry* entry = findEntry(batch, task_id);
  if (entry == nullptr) return Status::InvalidArgument("the sub-batch has no such task");
  status = entry->job ? entry->job->status() : TransferStatus{COMPLETED, entry->length};
  return {};
}

void NetTransport::explainTask(SubBatchRef batch, int task_id, TaskReport& report) {
  const JobList::Entry* entry = findEntry(batch, task_id);
  if (entry == nullptr || !entry->job) return;
  const TransferStatusEnum status = entry->job->status().s;
  if (status == PENDING || status == COMPLETED) return;
  const Failure& failure = entry->job->failure();
  report.reason = failure.reason;
  report.detail = failure.detail;
  report.nic = failure.nic;
  report.completion_status = failure.completion_status;
}

bool NetTransport::abortTask(SubBatchRef batch, int task_id) {
  const JobList::Entry* entry = findEntry(batch, task_id);
  if (entry == nullptr) return true;
  // So that the engine reads how it ended.
  if (!entry->job || isTerminal(entry->job->status().s)) return false;
  const Lock lock(mutex_);
  if (!installed_) return false;  // It is about to end, or has a slice on a stuck connection.
  postOrders();
  orders_.push_back({entry->job, true});
  return false;
}

void NetTransport::postOrders() {
  if (orders_.empty()) runtime().network.post(installation_.guard([this] { carryOutOrders(); }));
}

void NetTransport::carryOutOrders() {
  std::vector<Order> orders;
  {
    const Lock lock(mutex_);
    orders.swap(orders_);
  }
  std::vector<Lane*> touched;
  const Job* last_started = nullptr;
  for (const Order& order : orders) {
    // Most jobs are like the one before, and need no look-up of their own.
    if (last_started != nullptr && !order.abort &&
        sameBufferAndLane(order.job->route, last_started->route)) {
      order.job->buffer = last_started->buffer;
      touched.back()->add(order.job);
      continue;
    }
    Lane* lane = order.abort ? abortJob(*order.job) : startJob(order.job);
    last_started = order.abort || lane == nullptr ? nullptr : order.job.get();
    if (lane != nullptr && (touched.empty() || touched.back() != lane)) touched.push_back(lane);
  }
  for (Lane* lane : touched) lane->advance();
}

Lane* NetTransport::startJob(const std::shared_ptr<Job>& job) {
  const Route& route = job->route;
  const bool local = route.peer->isSelf();
  job->buffer = findBuffer(route.local_region);
  const ServedBuffer* other = local ? findBuffer(route.remote_region) : nullptr;
  if (job->buffer == nullptr || (local && other == nullptr)) {
    job->doom(unregisteredFailure());
    return nullptr;
  }
  if (carryWithoutLane(job)) return nullptr;
  if (local) {
    runtime().reporter.emit(route.startEvent(type_));
    if (const int gpu = job->buffer->gpu >= 0 ? job->buffer->gpu : other->gpu; gpu >= 0) {
      device_copier_->add(job, gpu);
    } else {
      copier_->add(job);
    }
    return nullptr;
  }
  Peer* peer = control_->peers.find(*route.peer);
  if (peer == nullptr) {
    job->doom(shutDownFailure());
    return nullptr;
  }
  Lane* lane = &laneFor(*peer, route);
  lane->add(job);
  return lane;
}

Lane* NetTransport::abortJob(Job& job) {
  const Failure cause{FailureReason::kCanceled, "the task was stopped"};
  Peer* peer = control_->peers.find(*job.route.peer);
  Lane* lane = peer == nullptr || !peer->link(type_) ? nullptr : &laneFor(*peer, job.route);
  if (lane == nullptr) {
    job.doom(cause);
  } else {
    lane->doom(job, cause);
  }
  return lane;
}

const ServedBuffer* NetTransport::findBuffer(std::uint64_t region) {
  const Lock lock(mutex_);
  const auto buffer = index_.find(region);
  return buffer == index_.end() ? nullptr : buffer->second;
}

void NetTransport::withAllBuffers(std::function<void(std::span<ServedBuffer* const>)> visit) {
  runtime().memory.post(lifetime_.guard([this, visit = installation_.guard(std::move(visit))] {
    const Lock pinning(pin_mutex_);
    std::vector<ServedBuffer*> all;
    {
      const Lock lock(mutex_);
      for (const auto& [region, buffer] : buffers_) all.push_back(buffer.get());
      for (const auto& [region, buffer] : leaving_) all.push_back(buffer.get());
    }
    visit(all);
  }));
}

Status NetTransport::addMemoryBuffer(BufferDesc& desc, const MemoryOptions&) {
  const Lock pinning(pin_mutex_);
  if (const Lock lock(mutex_); !installed_) return notInstalled();
  const ServedBuffer* served = findBuffer(desc.id);
  if (served == nullptr) {
    std::unique_ptr<ServedBuffer> buffer;
    if (Status status = pin(desc, buffer); !status.ok() || !buffer) return status;
    served = buffer.get();
    const Lock lock(mutex_);
    index_.emplace(desc.id, served);
    buffers_.emplace(desc.id, std::move(buffer));
  }
  (served->source_only ? desc.source_only : desc.transports).push_back(type_);
  desc.staged = served->staged;
  return {};
}

Status NetTransport::removeMemoryBuffer(BufferDesc& desc) {
  if (findBuffer(desc.id) == nullptr && findLeaving(desc.id) == nullptr) return {};
  return await(runtime().env, [&](auto done) { withdrawMemoryBuffer(desc, std::move(done)); });
}

void NetTransport::withdrawMemoryBuffer(const BufferDesc& desc, std::function<void(Status)> done) {
  if (const Lock lock(mutex_); installed_ || leaving_.contains(desc.id)) {
    runtime().network.post(lifetime_.guard([this, region = desc.id, done = std::move(done)] {
      withdraw(region);
      const Status stopped = runtime().stuck.stopTouching(type_, region);
      runtime().memory.post(lifetime_.guard([this, region, done, stopped] {
        Status status = stopped;
        if (status.ok()) {
          const Lock pinning(pin_mutex_);
          status = unpin(region);
        }
        done(status);
      }));
    }));
    return;
  }
  done(Status());
}

void NetTransport::withdraw(std::uint64_t region) {
  {
    const Lock lock(mutex_);
    auto entry = buffers_.extract(region);
    if (entry.empty()) return;
    index_.erase(region);
    leaving_.insert(std::move(entry));
  }
  control_->reception.forEachVisitor([region](Visitor& visitor) { visitor.withdraw(region); });
  forEachLaneAndRelay([region](Lane& lane) { lane.withdraw(region); });
  copier_->withdraw(region);
  onWithdrawn(region);
  device_copier_->withdraw(region);
}

ServedBuffer* NetTransport::findLeaving(std::uint64_t region) {
  const Lock lock(mutex_);
  const auto buffer = leaving_.find(region);
  return buffer == leaving_.end() ? nullptr : buffer->second.get();
}

Status NetTransport::unpin(std::uint64_t region) {
  ServedBuffer* leaving = findLeaving(region);
  if (leaving == nullptr) return {};
  if (Status status = leaving->unpin(); !status.ok()) return status;
  std::unique_ptr<ServedBuffer> buffer;  // Destroyed after `mutex_` is let go.
  const Lock lock(mutex_);
  buffer = std::move(leaving_.extract(region).mapped());
  return {};
}

Status NetTransport::unpinAll() {
  std::vector<std::uint64_t> regions;
  {
    const Lock lock(mutex_);
    for (const auto& [region, buffer] : leaving_) regions.push_back(region);
  }
  Status first_error;
  for (const std::uint64_t region : regions) {
    Status status = runtime().stuck.stopTouching(type_, region);
    if (status.ok()) status = unpin(region);
    if (first_error.ok()) first_error = status;
  }
  return first_error;
}

}  // namespace moonquake
