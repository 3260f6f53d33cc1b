#include "harness/live/library/library_batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/util/leak.h"
#include "faultproxy/rpc/server.h"

namespace moonquake::live {
namespace {

// Most calls return within this time, and so keep their order among the workload's calls.
constexpr Duration kFastCallTimeout = std::chrono::milliseconds(10);
// A status call that takes longer than this is blocked, and not just waiting for a CPU.
constexpr Duration kStatusCallTimeout = std::chrono::milliseconds(250);
constexpr Duration kMinPollInterval = std::chrono::microseconds(20);
constexpr Duration kMaxPollInterval = std::chrono::milliseconds(1);

static_assert(STATUS_INVALID == INVALID && STATUS_CANCELED == CANCELED &&
              STATUS_COMPLETED == COMPLETED && STATUS_TIMEOUT == TIMEOUT &&
              STATUS_FAILED == FAILED);

}  // namespace

LibraryBatch::LibraryBatch(LoadedLibrary& library, rpc::Server& rpc, LibraryBatchSpec spec)
    : library_(library), rpc_(rpc), spec_(std::move(spec)) {
  state_.tasks.statuses.resize(spec_.requests.size(), {PENDING});
  state_.tasks.mismatches.resize(spec_.requests.size());
  state_.routes.resize(spec_.requests.size());
}

void LibraryBatch::submit() {
  UniqueLock lock(mutex_);
  requestRound();
  awaitRound(lock, kFastCallTimeout);
}

LibraryBatchState LibraryBatch::read() {
  UniqueLock lock(mutex_);
  state_.blocked_in.clear();
  if (!unread_change_) {
    requestRound();
    awaitRound(lock, kStatusCallTimeout);
    if (rounds_done_ < rounds_requested_) state_.blocked_in = active_function_;
  }
  unread_change_ = false;
  return state_;
}

void LibraryBatch::release() {
  UniqueLock lock(mutex_);
  free_policy_ = FreePolicy::kWhenIdle;
  requestRound();
  awaitRound(lock, kFastCallTimeout);
}

void LibraryBatch::abandon() {
  const UniqueLock lock(mutex_);
  free_policy_ = FreePolicy::kTryOnce;
  if (!freed_) requestRound();
  changed_.notify_all();
}

bool LibraryBatch::freed() const {
  const UniqueLock lock(mutex_);
  return freed_;
}

bool LibraryBatch::needsSegment(segment_id_t id) const {
  const UniqueLock lock(mutex_);
  return !spec_.may_free_early && !ended() &&
         static_cast<segment_id_t>(spec_.requests.front().target_id) == id;
}

bool LibraryBatch::usesLocalMemory(const void* address, std::size_t size) const {
  return std::ranges::any_of(spec_.requests, [&](const Request& request) {
    return reinterpret_cast<std::uintptr_t>(request.source) -
               reinterpret_cast<std::uintptr_t>(address) <
           size;
  });
}

bool LibraryBatch::awaitEnd() {
  UniqueLock lock(mutex_);
  changed_.wait(lock, [this] { return ended() || freed_ || free_policy_ == FreePolicy::kTryOnce; });
  return ended() || free_policy_ != FreePolicy::kTryOnce;
}

void LibraryBatch::requestRound() {
  ++rounds_requested_;
  changed_.notify_all();
  if (!std::exchange(rounds_running_, true))
    library_.call_pool.run([self = shared_from_this()] { self->runRounds(); });
}

void LibraryBatch::awaitRound(UniqueLock& lock, Duration call_timeout) {
  while (rounds_done_ < rounds_requested_ && !freed_) {
    if (active_function_ != nullptr && Clock::now() - active_since_ > call_timeout) return;
    changed_.wait_for(lock, kFastCallTimeout);
  }
}

template <typename Function, typename... Args>
auto LibraryBatch::call(UniqueLock& lock, const LibraryFunction<Function>& function, Args... args) {
  active_function_ = function.name;
  active_since_ = Clock::now();
  lock.unlock();
  const auto result = library_.call_pool.call(function, library_.engine, args...);
  lock.lock();
  active_function_ = nullptr;
  return result;
}

void LibraryBatch::runRounds() {
  UniqueLock lock(mutex_);
  for (Duration interval = kMinPollInterval;; interval = std::min(2 * interval, kMaxPollInterval)) {
    const std::uint64_t round = rounds_requested_;
    const bool requested = round > rounds_done_;
    if (!id_) submitToLibrary(lock);
    // A library that accepts a busy batch can no longer be asked when its tasks have ended.
    const bool frees_early =
        requested && (spec_.may_free_early || free_policy_ == FreePolicy::kTryOnce);
    if (free_policy_ != FreePolicy::kNotYet && (frees_early || ended())) freed_ = tryToFree(lock);
    if (!freed_ && state_.submit_error.empty())
      poll(lock, requested && free_policy_ == FreePolicy::kNotYet);
    rounds_done_ = round;
    changed_.notify_all();

    if (std::exchange(notice_pending_, false)) {
      lock.unlock();
      rpc_.notify<&NodeUpcallHandler::onProgress>(spec_.id);
      lock.lock();
    }
    if (freed_ || (ended() && free_policy_ == FreePolicy::kNotYet && rounds_requested_ == round))
      break;
    changed_.wait_for(lock, interval, [&] { return rounds_requested_ > round; });
  }
  rounds_running_ = false;
}

void LibraryBatch::submitToLibrary(UniqueLock& lock) {
  std::vector<transfer_request_t> requests;
  requests.reserve(spec_.requests.size());
  for (const Request& request : spec_.requests) {
    requests.push_back({.opcode = request.opcode == Request::WRITE ? OPCODE_WRITE : OPCODE_READ,
                        .source = request.source,
                        .target_id = static_cast<segment_id_t>(request.target_id),
                        .target_offset = request.target_offset,
                        .length = request.length});
    library_.meter.beginTask(request.target_offset, request.length);
  }

  const MooncakeCApi& api = library_.api;
  const batch_id_t id = call(lock, api.allocate_batch, requests.size());
  id_ = id;
  if (id == INVALID_BATCH) {
    state_.submit_error = "allocateBatchID failed";
  } else if (spec_.notifications.empty()) {
    const int error = call(lock, api.submit, id, requests.data(), requests.size());
    if (error != 0) state_.submit_error = fmt::format("{} returned {}", api.submit.name, error);
  } else {
    Notification& notification = spec_.notifications.front();
    const int error = call(lock, api.submit_and_notify, id, requests.data(), requests.size(),
                           notify_msg_t{notification.name.data(), notification.msg.data()});
    if (error != 0) {
      state_.submit_error = fmt::format("{} returned {}", api.submit_and_notify.name, error);
    }
  }
  if (state_.submit_error.empty()) return;
  std::ranges::fill(state_.tasks.statuses, TransferStatus{FAILED});
  unread_change_ = notice_pending_ = true;
}

void LibraryBatch::poll(UniqueLock& lock, bool every_task) {
  for (std::size_t task = 0; task < spec_.requests.size(); ++task) {
    const TransferStatusEnum before = state_.tasks.statuses[task].s;
    // The harness must read a terminal status before it can see that status change.
    if (isTerminal(before) && (!every_task || unread_change_)) continue;

    transfer_status_t found{STATUS_PENDING, 0};
    const int error = call(lock, library_.api.get_status, *id_, task, &found);
    if (error != 0 || found.status < STATUS_WAITING || found.status > STATUS_FAILED) {
      const std::string what = error != 0 ? fmt::format("it returned {}", error)
                                          : fmt::format("it gave the status {}", found.status);
      lock.unlock();
      rpc_.notify<&NodeUpcallHandler::onCallFailed>(library_.api.get_status.name,
                                                    Status::InternalError(what));
      lock.lock();
      found.status = STATUS_FAILED;
    }
    const auto current = static_cast<TransferStatusEnum>(std::max(found.status, STATUS_PENDING));
    if (current == before) continue;
    if (current == COMPLETED && spec_.checks[task]) {
      state_.tasks.mismatches[task] = checkDestination(*spec_.checks[task]);
    }
    if (!isTerminal(before))
      state_.routes[task] = library_.meter.endTask(spec_.requests[task].target_offset);
    state_.tasks.statuses[task].s = current;
    unread_change_ = notice_pending_ = true;
  }
}

bool LibraryBatch::tryToFree(UniqueLock& lock) {
  if (*id_ == INVALID_BATCH) return true;
  const bool had_ended = ended();
  const int error = call(lock, library_.api.free_batch, *id_);
  if (error == 0) return true;
  if (free_policy_ == FreePolicy::kTryOnce || !state_.submit_error.empty()) {
    // A batch that the library rightly refused to free is not its leak. An id is usually a pointer,
    // so LeakSanitizer passes over the batch while the id is stored.
    leak(std::make_shared<batch_id_t>(*id_));
    return true;
  }
  if (!had_ended) return false;
  lock.unlock();
  rpc_.notify<&NodeUpcallHandler::onCallFailed>(
      library_.api.free_batch.name,
      Status::InternalError(fmt::format("it returned {}, though every task had ended", error)));
  lock.lock();
  return true;
}

bool LibraryBatch::ended() const {
  return std::ranges::all_of(state_.tasks.statuses, isTerminal, &TransferStatus::s);
}

}  // namespace moonquake::live
