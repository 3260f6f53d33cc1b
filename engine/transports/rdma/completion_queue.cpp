#include "engine/transports/rdma/completion_queue.h"

#include <array>
#include <span>

#include "engine/transports/rdma/port_address.h"

namespace moonquake::rdma {
namespace {

constexpr int kCompletionsPerPoll = 32;
constexpr int kPollsPerTurn = 32;

}  // namespace

CompletionQueue::CompletionQueue(Verbs& verbs, Executor& executor, ibv_cq* cq,
                                 std::uint32_t capacity, Consumer consumer,
                                 TroubleHandler on_trouble)
    : verbs_(verbs),
      cq_(cq),
      room_(capacity),
      consumer_(std::move(consumer)),
      on_trouble_(std::move(on_trouble)),
      next_service_(executor, [this] { serveWaiters(); }),
      next_poll_(executor, [this] { poll(); }),
      watch_(verbs.watchCq(cq_, executor, [this] {
        armed_ = false;
        poll();
      })) {
  next_poll_.schedule();
}

void CompletionQueue::releaseWhenDrained(std::uint32_t count) {
  if (count == 0) return;
  orphaned_ += count;
  next_poll_.schedule();
}

void CompletionQueue::poll() {
  // Armed first, so that what completes after the last poll still wakes us.
  if (!std::exchange(armed_, true)) {
    if (const int error = verbs_.reqNotifyCq(cq_); error != 0) {
      armed_ = false;
      return on_trouble_(verbsError("req_notify_cq", error));
    }
  }
  Polled polled = Polled::kMore;
  for (int i = 0; i < kPollsPerTurn && polled == Polled::kMore; ++i) polled = pollOnce();
  if (polled == Polled::kFailed) return on_trouble_(Status::Unavailable("poll_cq failed"));
  if (polled == Polled::kMore) next_poll_.schedule();
  if (dueLine() != nullptr) next_service_.schedule();
}

std::deque<Closure>* CompletionQueue::dueLine() {
  for (const Need need : {kProbe, kFirst, kMore}) {
    if (mayServe(need)) return &waiting_[need];
  }
  return nullptr;
}

void CompletionQueue::serveWaiters() {
  const Lifetime::Witness self = lifetime_.witness();
  while (std::deque<Closure>* line = dueLine()) {
    const Closure retry = std::move(line->front());
    line->pop_front();
    serving_ = true;
    retry();
    if (!self.alive()) return;
    serving_ = false;
  }
}

CompletionQueue::Polled CompletionQueue::pollOnce() {
  std::array<ibv_wc, kCompletionsPerPoll> completions;
  const int count = verbs_.pollCq(cq_, kCompletionsPerPoll, completions.data());
  if (count < 0) return Polled::kFailed;
  const bool drained = count < kCompletionsPerPoll;
  if (drained) room_ += std::exchange(orphaned_, 0);
  for (const ibv_wc& completion : std::span(completions).first(count)) consumer_(completion);
  return drained ? Polled::kEmpty : Polled::kMore;
}

}  // namespace moonquake::rdma
