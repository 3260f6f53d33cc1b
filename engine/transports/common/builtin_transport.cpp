#include "engine/transports/common/builtin_transport.h"

#include <algorithm>
#include <mutex>

#include "engine/control/closing_connections.h"
#include "engine/util/await.h"
#include "engine/util/worker_pool.h"

namespace moonquake {
namespace {

// A failure or a cancellation concerns a whole attempt, and only a whole attempt moves to another
// transport.
constexpr std::uint64_t kMaxSharedAttemptBytes = 4 << 20;
constexpr std::size_t kMaxTasksPerAttempt = 1024;

struct AttemptSubBatch final : Transport::SubBatch {
  /// Consecutive tasks: those of one attempt, or some that were completed inline.
  struct Entry {
    std::size_t first = 0;
    std::shared_ptr<Attempt> attempt{};
    std::vector<std::size_t> inline_lengths{};
    bool abort_requested = false;

    std::size_t end() const {
      return first + (attempt ? attempt->taskCount() : inline_lengths.size());
    }
    /// Works like `Attempt::taskStatus`.
    TransferStatus status(std::size_t task_id, std::size_t& count) const {
      if (attempt) return attempt->taskStatus(task_id - first, count);
      count = std::min(count, end() - task_id);
      return {COMPLETED, inline_lengths[task_id - first]};
    }
    TransferStatusEnum status(std::size_t task_id) const {
      std::size_t count = 1;
      return status(task_id, count).s;
    }
  };

  std::size_t size() const override { return entries.empty() ? 0 : entries.back().end(); }

  std::vector<Entry> entries;
  /// A copy of `on_progress` that the attempts can share.
  std::shared_ptr<const Closure> shared_on_progress;
};

AttemptSubBatch::Entry* findEntry(Transport::SubBatchRef batch, int task_id) {
  auto& sub_batch = *static_cast<AttemptSubBatch*>(batch);
  const auto id = static_cast<std::size_t>(task_id);
  if (id >= sub_batch.size()) return nullptr;
  // That is its place if every earlier attempt has one task.
  std::vector<AttemptSubBatch::Entry>& entries = sub_batch.entries;
  if (id < entries.size() && entries[id].first == id) return &entries[id];
  return &*std::prev(std::ranges::upper_bound(entries, id, {}, &AttemptSubBatch::Entry::first));
}

/// Returns how many of the leading requests share an attempt, which is at least 1.
std::size_t attemptSize(std::span<const Request> requests) {
  const Request& first = requests[0];
  const TaskRoute* const route = first.route;
  // A file may end within any one request.
  if (route->peer->file) return 1;
  requests = requests.first(std::min(requests.size(), kMaxTasksPerAttempt));
  std::size_t task = first.task;
  std::uint64_t bytes = 0;
  for (const Request& request : requests) {
    bytes += request.length;
    if (request.route != route || request.task != task || request.length == 0 ||
        bytes > kMaxSharedAttemptBytes) {
      break;
    }
    ++task;
  }
  return std::max<std::size_t>(task - first.task, 1);
}

bool sameBufferAndChannel(const TaskRoute& a, const TaskRoute& b) {
  return a.peer == b.peer && a.local_region == b.local_region && a.staged_local == b.staged_local &&
         a.staged_remote == b.staged_remote;
}

Status notInstalled() { return Status::Unavailable("the transport is not installed"); }

}  // namespace

BuiltinTransport::BuiltinTransport(TransportType type) : type_(type) { caps.dram_to_dram = true; }

Status BuiltinTransport::install(std::string&, std::shared_ptr<ControlService> control,
                                 std::shared_ptr<Topology>, std::shared_ptr<Config>) {
  if (const MutexLock lock(mutex_); installed_) return {};
  if (!control) return Status::InvalidArgument("only its engine can install a built-in transport");
  control_ = control.get();
  if (Status status = start(); !status.ok()) return status;
  merge_ = runtime().settings.merge_requests;
  host_copier_.emplace(runtime().network);
  gpu_copier_.emplace(runtime());
  control_->builtin_transports.at(type_) = this;
  const ShardedMutex::WriteLock submit_lock(submit_mutex_);
  accepts_commands_ = true;
  const MutexLock lock(mutex_);
  installed_ = true;
  return {};
}

Status BuiltinTransport::uninstall() {
  bool was_installed = false;
  {
    const std::lock_guard pin_lock(pin_mutex_);
    if (const MutexLock lock(mutex_); installed_) was_installed = true;
    if (!was_installed && !release_pending_) return {};
    if (was_installed) closeAllChannels();
  }
  const Status closed = finishClosing();
  runtime().workers.drain();
  const std::lock_guard pin_lock(pin_mutex_);
  const Status unpinned = unpinAll(closed);
  if (was_installed) stop();

  const bool is_final = control_->final_uninstall;
  if (is_final && !unpinned.ok()) {
    left_buffers_pinned_ = true;
    const MutexLock lock(mutex_);
    withdrawn_.clear();
  }
  const Status released = unpinned.ok() || is_final ? release(is_final) : Status();
  if (is_final) runtime().closing_connections.forget(type_);
  const Status& status = unpinned.ok() ? released : unpinned;
  release_pending_ = !status.ok() && !is_final;
  return status;
}

void BuiltinTransport::closeAllChannels() {
  const TaskFailure cause = shutDownFailure();
  forEachChannelWithStaging([&cause](PeerChannel& channel) { channel.failAll(cause); });
  control_->peers.forEach([this](Peer& peer) {
    peer.stagingState(type_).reset();
    peer.transportState(type_).reset();
  });
  control_->builtin_transports.at(type_) = nullptr;
  control_->staging_transports.at(type_) = nullptr;
  control_->server.forEachSession(
      [this](ServerSession& session) { session.closeConnections(type_); });
  host_copier_->failAll(cause);
  host_copier_.reset();
  gpu_copier_->failAll(cause);
  gpu_copier_.reset();

  {
    const ShardedMutex::WriteLock submit_lock(submit_mutex_);
    accepts_commands_ = false;
    const MutexLock lock(mutex_);
    buffer_index_.clear();
    withdrawn_.merge(buffers_);
    installed_ = false;
    installation_.invalidate();
  }
  commands_.drain(
      [&cause](const std::shared_ptr<Attempt>& attempt, bool) { attempt->fail(cause); });
}

void BuiltinTransport::forEachChannel(const std::function<void(PeerChannel&)>& visit) {
  control_->peers.forEach([&](Peer& peer) {
    if (const auto& state = peer.transportState(type_)) visit(static_cast<PeerChannel&>(*state));
  });
}

void BuiltinTransport::forEachChannelWithStaging(const std::function<void(PeerChannel&)>& visit) {
  control_->peers.forEach([&](Peer& peer) {
    if (const auto& staging_state = peer.stagingState(type_))
      visit(static_cast<PeerChannel&>(*staging_state));
  });
  forEachChannel(visit);
}

PeerChannel& BuiltinTransport::channelFor(Peer& peer, const TaskRoute&) {
  std::unique_ptr<PeerTransportState>& state = peer.transportState(type_);
  if (!state) adopt(makeChannel(peer), state);
  return static_cast<PeerChannel&>(*state);
}

void BuiltinTransport::adopt(std::unique_ptr<PeerChannel> channel,
                             std::unique_ptr<PeerTransportState>& slot) {
  channel->setDirectory(*this);
  slot = std::move(channel);
}

PeerChannel* BuiltinTransport::channel(Peer& peer, TransportType transport) {
  BuiltinTransport* owner = control_->builtin_transports.at(transport);
  return owner == nullptr ? nullptr : &owner->channelFor(peer, {});
}

Status BuiltinTransport::allocateSubBatch(SubBatchRef& batch, std::size_t) {
  batch = new AttemptSubBatch;
  return {};
}

Status BuiltinTransport::freeSubBatch(SubBatchRef& batch) {
  // A wrapping transport may not have forwarded `abortTask`, so attempts could still be running.
  for (AttemptSubBatch::Entry& entry : static_cast<AttemptSubBatch*>(batch)->entries) {
    if (entry.attempt && !entry.abort_requested && !isTerminal(entry.attempt->status().s))
      requestAbort(entry.attempt);
  }
  delete std::exchange(batch, nullptr);
  return {};
}

Status BuiltinTransport::submitTransferTasks(SubBatchRef batch,
                                             const std::vector<Request>& requests) {
  if (!std::ranges::all_of(requests, [](const Request& r) { return r.route != nullptr; })) {
    return Status::InvalidArgument("a built-in transport takes only its engine's requests");
  }
  auto& sub_batch = *static_cast<AttemptSubBatch*>(batch);
  std::vector<AttemptSubBatch::Entry>& entries = sub_batch.entries;
  std::span<const Request> remaining = requests;
  if (const std::size_t completed = completeInline(remaining); completed > 0) {
    entries.push_back({sub_batch.size(), nullptr, std::vector<std::size_t>(completed)});
    std::ranges::transform(remaining.first(completed), entries.back().inline_lengths.begin(),
                           &Request::length);
    remaining = remaining.subspan(completed);
    if (sub_batch.on_progress) sub_batch.on_progress();
  }
  if (remaining.empty()) return {};

  if (!sub_batch.shared_on_progress)
    sub_batch.shared_on_progress = std::make_shared<const Closure>(sub_batch.on_progress);
  const std::size_t first = entries.size();
  CommandQueue::Command command;
  while (!remaining.empty()) {
    const std::span<const Request> run = remaining.first(attemptSize(remaining));
    command.attempts.push_back(
        std::make_shared<Attempt>(run, sub_batch.shared_on_progress, merge_));
    entries.push_back({sub_batch.size(), command.attempts.back()});
    remaining = remaining.subspan(run.size());
  }

  const ShardedMutex::ReadLock lock(submit_mutex_);
  if (!accepts_commands_) {
    entries.resize(first);
    return notInstalled();
  }
  if (commands_.push(std::move(command))) scheduleCommands();
  return {};
}

Status BuiltinTransport::getTransferStatus(SubBatchRef batch, int task_id, TransferStatus& status) {
  std::size_t count = 1;
  return getRunStatus(batch, task_id, status, count);
}

Status BuiltinTransport::getRunStatus(SubBatchRef batch, int first_task_id, TransferStatus& status,
                                      std::size_t& count) {
  const AttemptSubBatch::Entry* entry = findEntry(batch, first_task_id);
  if (entry == nullptr) return Status::InvalidArgument("the sub-batch has no such task");
  status = entry->status(first_task_id, count);
  return {};
}

void BuiltinTransport::explainTask(SubBatchRef batch, int task_id, TaskReport& report) {
  const AttemptSubBatch::Entry* entry = findEntry(batch, task_id);
  const TransferStatusEnum status = entry == nullptr ? PENDING : entry->status(task_id);
  if (status == PENDING || status == COMPLETED) return;
  const Attempt& attempt = *entry->attempt;
  const TaskFailure& failure = attempt.failure();
  report.reason = failure.reason;
  report.detail = failure.detail;
  report.nic = failure.nic;
  report.completion_status = failure.completion_status;
  if (attempt.route.handover == nullptr || !attempt.handover) return;
  *attempt.route.handover =
      Handover{attempt.handover->to,
               attempt.taskBytesBefore(task_id - entry->first, attempt.handover->finished_bytes)};
}

bool BuiltinTransport::abortTask(SubBatchRef batch, int task_id) {
  AttemptSubBatch::Entry* entry = findEntry(batch, task_id);
  if (entry == nullptr) return true;
  if (entry->status(task_id) == PENDING && !std::exchange(entry->abort_requested, true))
    requestAbort(entry->attempt);
  // This makes the engine read the status with which the task ends.
  return false;
}

void BuiltinTransport::requestAbort(const std::shared_ptr<Attempt>& attempt) {
  const ShardedMutex::ReadLock lock(submit_mutex_);
  // Once uninstalled, the attempt is about to end or has a slice on a closing connection.
  if (accepts_commands_ && commands_.push({{attempt}, true})) scheduleCommands();
}

void BuiltinTransport::scheduleCommands() {
  runtime().network.post(installation_.guard([this] { runCommands(); }));
}

void BuiltinTransport::runCommands() {
  std::shared_ptr<Attempt> last_started;
  commands_.drain([&](std::shared_ptr<Attempt>& attempt, bool abort) {
    // Most attempts use the same buffer and channel as the previous one, and skip the lookups.
    if (last_started && !abort && sameBufferAndChannel(attempt->route, last_started->route)) {
      attempt->buffer = last_started->buffer;
      return touched_.back()->add(attempt);
    }
    PeerChannel* channel = abort ? abortAttempt(*attempt) : startAttempt(attempt);
    last_started = abort || channel == nullptr ? nullptr : std::move(attempt);
    if (channel != nullptr && (touched_.empty() || touched_.back() != channel))
      touched_.push_back(channel);
  });
  for (PeerChannel* channel : touched_) channel->advance();
  touched_.clear();
}

PeerChannel* BuiltinTransport::startAttempt(const std::shared_ptr<Attempt>& attempt) {
  const TaskRoute& route = attempt->route;
  const bool is_local = route.peer->isSelf();
  attempt->buffer = findBuffer(route.local_region);
  const TransportBuffer* remote_buffer = is_local ? findBuffer(route.remote_region) : nullptr;
  if (attempt->buffer == nullptr || (is_local && remote_buffer == nullptr)) {
    attempt->fail(unregisteredFailure());
    return nullptr;
  }
  if (startWithoutChannel(attempt)) return nullptr;
  if (is_local) {
    attempt->emitStartEvents(runtime().reporter, 0, attempt->length(), type_);
    if (const int gpu = attempt->buffer->gpu >= 0 ? attempt->buffer->gpu : remote_buffer->gpu;
        gpu >= 0) {
      gpu_copier_->add(attempt, gpu);
    } else {
      host_copier_->add(attempt);
    }
    return nullptr;
  }
  Peer* peer = control_->peers.find(*route.peer);
  if (peer == nullptr) {
    attempt->fail(shutDownFailure());
    return nullptr;
  }
  PeerChannel* channel = &channelFor(*peer, route);
  channel->add(attempt);
  return channel;
}

PeerChannel* BuiltinTransport::abortAttempt(Attempt& attempt) {
  const TaskFailure cause{FailureReason::kCanceled, "the task was stopped"};
  Peer* peer = control_->peers.find(*attempt.route.peer);
  PeerChannel* channel =
      peer == nullptr || !peer->transportState(type_) ? nullptr : &channelFor(*peer, attempt.route);
  if (channel == nullptr) {
    attempt.fail(cause);
    return nullptr;
  }
  channel->abort(attempt, cause);
  // An attempt that came to be staged on its way can have slices in both channels.
  if (PeerChannel* staging = attempt.staged.any() ? stagingChannel(*peer) : nullptr) {
    staging->failAttempt(attempt, cause);
    staging->scheduleAdvance();
  }
  return channel;
}

const TransportBuffer* BuiltinTransport::findBuffer(std::uint64_t region) {
  const MutexLock lock(mutex_);
  const auto buffer = buffer_index_.find(region);
  return buffer == buffer_index_.end() ? nullptr : buffer->second;
}

Status BuiltinTransport::addMemoryBuffer(BufferDesc& desc, const MemoryOptions&) {
  const std::shared_lock pin_lock(pin_mutex_);
  if (const MutexLock lock(mutex_); !installed_) return notInstalled();
  const TransportBuffer* registered = findBuffer(desc.id);
  if (registered == nullptr) {
    std::unique_ptr<TransportBuffer> buffer;
    if (Status status = pin(desc, buffer); !status.ok() || !buffer) return status;
    registered = buffer.get();
    const MutexLock lock(mutex_);
    buffer_index_.emplace(desc.id, registered);
    buffers_.emplace(desc.id, std::move(buffer));
  }
  (registered->source_only ? desc.source_only : desc.transports).push_back(type_);
  desc.staged = registered->staged;
  return {};
}

Status BuiltinTransport::removeMemoryBuffer(BufferDesc& desc) {
  if (findBuffer(desc.id) == nullptr && findWithdrawn(desc.id) == nullptr) return {};
  return await(runtime().env, [&](auto done) { withdrawMemoryBuffer(desc, std::move(done)); });
}

void BuiltinTransport::withdrawMemoryBuffer(const BufferDesc& desc,
                                            std::function<void(Status)> done) {
  if (const MutexLock lock(mutex_); installed_ || withdrawn_.contains(desc.id)) {
    runtime().network.post(lifetime_.guard([this, region = desc.id, done = std::move(done)] {
      withdraw(region);
      runtime().closing_connections.whenSettled(
          ClosingConnections::ofRegion(type_, region),
          lifetime_.guard([this, region, done](const Status& stopped) {
            unpinInBackground(region, stopped, done);
          }));
    }));
    return;
  }
  done(Status());
}

void BuiltinTransport::withdraw(std::uint64_t region) {
  {
    const MutexLock lock(mutex_);
    auto entry = buffers_.extract(region);
    if (entry.empty()) return;
    buffer_index_.erase(region);
    withdrawn_.insert(std::move(entry));
  }
  control_->server.forEachSession(
      [this, region](ServerSession& session) { session.revokeRegion(type_, region); });
  forEachChannelWithStaging([region](PeerChannel& channel) { channel.withdraw(region); });
  host_copier_->withdraw(region);
  onWithdrawn(region);
  gpu_copier_->withdraw(region);
}

std::shared_ptr<TransportBuffer> BuiltinTransport::findWithdrawn(std::uint64_t region) {
  const MutexLock lock(mutex_);
  const auto buffer = withdrawn_.find(region);
  return buffer == withdrawn_.end() ? nullptr : buffer->second;
}

void BuiltinTransport::unpinInBackground(std::uint64_t region, const Status& stopped,
                                         const std::function<void(Status)>& done) {
  if (!stopped.ok()) return done(stopped);
  if (const auto buffer = findWithdrawn(region); buffer == nullptr || !buffer->unpin_may_block)
    return done(unpin(region));
  runtime().workers.call(
      [this, region] {
        const std::shared_lock pin_lock(pin_mutex_);
        return unpin(region);
      },
      done);
}

Status BuiltinTransport::unpin(std::uint64_t region) {
  // This reference makes the buffer's destructor run after `mutex_` is unlocked.
  const std::shared_ptr<TransportBuffer> buffer = findWithdrawn(region);
  if (buffer == nullptr) return {};
  if (Status status = buffer->unpin(); !status.ok()) return status;
  const MutexLock lock(mutex_);
  withdrawn_.erase(region);
  return {};
}

Status BuiltinTransport::unpinAll(const Status& closed) {
  std::vector<std::uint64_t> regions;
  {
    const MutexLock lock(mutex_);
    for (const auto& [region, buffer] : withdrawn_) regions.push_back(region);
  }
  Status first_error;
  for (const std::uint64_t region : regions) {
    const auto of_region = ClosingConnections::ofRegion(type_, region);
    const Status status =
        runtime().closing_connections.find(of_region).stopped()
            ? unpin(region)
            : Status::Unavailable("a connection may still move bytes: " + closed.message());
    if (first_error.ok()) first_error = status;
  }
  return first_error;
}

}  // namespace moonquake
