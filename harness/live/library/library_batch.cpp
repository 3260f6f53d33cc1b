#include "harness/live/library/library_batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "harness/live/node/node_rpc_server.h"

namespace moonquake::live {
namespace {

// Most calls return within this, and then keep their place among the application's.
constexpr Duration kUsualCall = std::chrono::milliseconds(10);
// A status call that takes longer is blocked, and not just waiting for a processor.
constexpr Duration kSlowestStatusCall = std::chrono::milliseconds(250);
constexpr Duration kFirstPollGap = std::chrono::microseconds(20);
constexpr Duration kLongestPollGap = std::chrono::milliseconds(1);

static_assert(STATUS_INVALID == INVALID && STATUS_CANCELED == CANCELED &&
              STATUS_COMPLETED == COMPLETED && STATUS_TIMEOUT == TIMEOUT &&
              STATUS_FAILED == FAILED);

}  // namespace

LibraryBatch::LibraryBatch(Guest& guest, Uplink& uplink, BatchOrder order)
    : guest_(guest), uplink_(uplink), order_(std::move(order)) {
  state_.tasks.statuses.resize(order_.requests.size(), {PENDING});
  state_.tasks.glimpses.resize(order_.requests.size());
}

void LibraryBatch::submit() {
  Guard lock(mutex_);
  askForRound();
  awaitRound(lock, kUsualCall);
}

BatchState LibraryBatch::read() {
  Guard lock(mutex_);
  state_.blocked_in.clear();
  if (!news_) {
    askForRound();
    awaitRound(lock, kSlowestStatusCall);
    if (rounds_done_ < rounds_asked_) state_.blocked_in = inside_;
  }
  news_ = false;
  return state_;
}

void LibraryBatch::release() {
  Guard lock(mutex_);
  wish_ = Wish::kFree;
  askForRound();
  awaitRound(lock, kUsualCall);
}

void LibraryBatch::abandon() {
  const Guard lock(mutex_);
  wish_ = Wish::kAbandon;
  if (!freed_) askForRound();
}

bool LibraryBatch::freed() const {
  const Guard lock(mutex_);
  return freed_;
}

void LibraryBatch::askForRound() {
  ++rounds_asked_;
  changed_.notify_all();
  if (!std::exchange(driven_, true))
    guest_.callers.run([self = shared_from_this()] { self->drive(); });
}

void LibraryBatch::awaitRound(Guard& lock, Duration longest_call) {
  while (rounds_done_ < rounds_asked_ && !freed_) {
    if (inside_ != nullptr && Clock::now() - inside_since_ > longest_call) return;
    changed_.wait_for(lock, kUsualCall);
  }
}

template <typename Function, typename... Args>
auto LibraryBatch::call(Guard& lock, const Symbol<Function>& symbol, Args... args) {
  inside_ = symbol.name;
  inside_since_ = Clock::now();
  lock.unlock();
  const auto result = guest_.callers.call(symbol, guest_.engine, args...);
  lock.lock();
  inside_ = nullptr;
  return result;
}

void LibraryBatch::drive() {
  Guard lock(mutex_);
  for (Duration gap = kFirstPollGap;; gap = std::min(2 * gap, kLongestPollGap)) {
    const std::uint64_t round = rounds_asked_;
    const bool asked = round > rounds_done_;
    if (!id_) submitToLibrary(lock);
    if (wish_ != Wish::kKeep && (asked || ended())) freed_ = tryToFree(lock);
    if (!freed_ && state_.refusal.empty()) poll(lock, asked && wish_ == Wish::kKeep);
    rounds_done_ = round;
    changed_.notify_all();

    if (std::exchange(untold_, false)) {
      lock.unlock();
      uplink_.tell<&NodeListener::progressed>(order_.id);
      lock.lock();
    }
    if (freed_ || (ended() && wish_ == Wish::kKeep && rounds_asked_ == round)) break;
    changed_.wait_for(lock, gap, [&] { return rounds_asked_ > round; });
  }
  driven_ = false;
}

void LibraryBatch::submitToLibrary(Guard& lock) {
  std::vector<transfer_request_t> requests;
  requests.reserve(order_.requests.size());
  for (const Request& request : order_.requests) {
    requests.push_back({.opcode = request.opcode == Request::WRITE ? OPCODE_WRITE : OPCODE_READ,
                        .source = request.source,
                        .target_id = static_cast<segment_id_t>(request.target_id),
                        .target_offset = request.target_offset,
                        .length = request.length});
  }

  const Classic& classic = guest_.classic;
  const batch_id_t id = call(lock, classic.allocate_batch, requests.size());
  id_ = id;
  if (id == INVALID_BATCH) {
    state_.refusal = "allocateBatchID failed";
  } else if (order_.notifications.empty()) {
    const int error = call(lock, classic.submit, id, requests.data(), requests.size());
    if (error != 0) state_.refusal = fmt::format("{} returned {}", classic.submit.name, error);
  } else {
    Notification& notification = order_.notifications.front();
    const int error = call(lock, classic.submit_and_notify, id, requests.data(), requests.size(),
                           notify_msg_t{notification.name.data(), notification.msg.data()});
    if (error != 0) {
      state_.refusal = fmt::format("{} returned {}", classic.submit_and_notify.name, error);
    }
  }
  if (state_.refusal.empty()) return;
  std::ranges::fill(state_.tasks.statuses, TransferStatus{FAILED});
  news_ = untold_ = true;
}

void LibraryBatch::poll(Guard& lock, bool every_task) {
  for (std::size_t task = 0; task < order_.requests.size(); ++task) {
    const TransferStatusEnum before = state_.tasks.statuses[task].s;
    // The harness must hear of an end before it can hear that the end has changed.
    if (isTerminal(before) && (!every_task || news_)) continue;

    transfer_status_t found{STATUS_PENDING, 0};
    const int error = call(lock, guest_.classic.get_status, *id_, task, &found);
    if (error != 0 || found.status < STATUS_WAITING || found.status > STATUS_FAILED) {
      const std::string what = error != 0 ? fmt::format("it returned {}", error)
                                          : fmt::format("it gave the status {}", found.status);
      lock.unlock();
      uplink_.tell<&NodeListener::failed>(guest_.classic.get_status.name,
                                          Status::InternalError(what));
      lock.lock();
      found.status = STATUS_FAILED;
    }
    const auto now = static_cast<TransferStatusEnum>(std::max(found.status, STATUS_PENDING));
    if (now == before) continue;
    if (now == COMPLETED && order_.destinations[task]) {
      state_.tasks.glimpses[task] = glanceAt(*order_.destinations[task]);
    }
    state_.tasks.statuses[task].s = now;
    news_ = untold_ = true;
  }
}

bool LibraryBatch::tryToFree(Guard& lock) {
  if (*id_ == INVALID_BATCH) return true;
  const bool had_ended = ended();
  const int error = call(lock, guest_.classic.free_batch, *id_);
  if (error == 0 || wish_ == Wish::kAbandon || !state_.refusal.empty()) return true;
  if (!had_ended) return false;
  lock.unlock();
  uplink_.tell<&NodeListener::failed>(
      guest_.classic.free_batch.name,
      Status::InternalError(fmt::format("it returned {}, though every task had ended", error)));
  lock.lock();
  return true;
}

bool LibraryBatch::ended() const {
  return std::ranges::all_of(state_.tasks.statuses, isTerminal, &TransferStatus::s);
}

}  // namespace moonquake::live
