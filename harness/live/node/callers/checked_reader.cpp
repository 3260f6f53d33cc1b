#include "harness/live/node/callers/checked_reader.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <tuple>

#include "harness/live/node/callers/shared_batch.h"

namespace moonquake::live {
namespace {

/// Like the poison, it is several bits away from the content and from 0.
constexpr std::byte kCleared{0x3c};
constexpr Duration kWaitSlice = std::chrono::milliseconds(5);
/// A prompt that has not come after this many slices is missing.
constexpr int kPromptRounds = 40;

}  // namespace

/// Counts the calls of a batch's `on_progress`.
class CheckedReader::Prompts : public std::enable_shared_from_this<Prompts> {
 public:
  Closure callback() {
    return [self = shared_from_this()] {
      const std::scoped_lock lock(self->mutex_);
      ++self->count_;
      self->changed_.notify_one();
    };
  }

  /// Returns the count once it exceeds `seen`, or after `limit`.
  int await(int seen, Duration limit) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, limit, [&] { return count_ > seen; });
    return count_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int count_ = 0;
};

CheckedReader::CheckedReader(CallerContext& context, const CallerHandles& handles)
    : context_(context), handles_(handles) {
  finish({}, /*completed=*/false);
}

void CheckedReader::read(Random& random, const std::stop_token& stop) {
  const std::optional<CallerTarget> target = prepare(random);
  if (!target) return;
  TransferEngine& engine = context_.engine();
  std::vector<Request> requests = drawRequests(random, *target);
  const auto prompts = random.percent(50) ? std::make_shared<Prompts>() : nullptr;
  // The prompt at a deadline would make up for one that is missing.
  if (prompts && random.percent(50)) {
    for (Request& request : requests) request.timeout = 4 * kPromptRounds * kWaitSlice;
  }
  batch_ = engine.allocateBatch(requests.size(), prompts ? prompts->callback() : nullptr);
  if (batch_ == 0) return;
  context_.expectNew("allocateBatch", batch_);
  if (engine.submitTransfer(batch_, requests).ok()) {
    cleared_ = false;
    const TransferStatusEnum status =
        prompts || random.percent(30) ? awaitByPolling(prompts.get(), stop) : awaitByWaiting(stop);
    if (isTerminal(status)) finish(*target, status == COMPLETED);
  }
  context_.expectOk("freeBatch", engine.freeBatch(batch_));
}

void CheckedReader::readBackToBack(Random& random, const std::stop_token& stop) {
  constexpr int kReads = 48;
  const std::optional<CallerTarget> target = prepare(random);
  if (!target) return;
  const std::vector<Request> requests = drawRequests(random, *target);
  bool completed = true;
  for (int left = kReads; left > 0 && completed && !stop.stop_requested(); --left) {
    completed = context_.engine().transferSync(requests).ok();
    finish(*target, completed);
  }
}

void CheckedReader::cancel() const { std::ignore = context_.engine().cancelTransfer(batch_); }

std::optional<CallerTarget> CheckedReader::prepare(Random& random) {
  checkUntouched();
  if (!registered_) {
    registered_ =
        context_.engine().registerLocalMemory(buffer_.data(), buffer_.size(), kLocalReadWrite).ok();
  }
  return registered_ ? handles_.pickTarget(random) : std::nullopt;
}

std::vector<Request> CheckedReader::drawRequests(Random& random, const CallerTarget& target) {
  Request first = drawRead(random, target);
  first.source = buffer_.data();
  if (first.length < 2 || random.percent(70)) return {first};
  Request second = first;
  first.length /= 2;
  second.source = buffer_.data() + first.length;
  second.target_offset += first.length;
  second.length -= first.length;
  return {first, second};
}

TransferStatusEnum CheckedReader::awaitByWaiting(const std::stop_token& stop) const {
  while (!stop.stop_requested()) {
    if (const auto outcome = context_.engine().waitTransferCompletion(batch_, kWaitSlice))
      return outcome->ok() ? COMPLETED : FAILED;
  }
  return PENDING;
}

TransferStatusEnum CheckedReader::awaitByPolling(Prompts* prompts,
                                                 const std::stop_token& stop) const {
  TransferStatus status{PENDING};
  Duration pause = std::chrono::microseconds(10);
  for (int seen = 0; !isTerminal(status.s) && !stop.stop_requested();) {
    const int seen_before = seen;
    if (prompts != nullptr) {
      seen = prompts->await(seen, kWaitSlice);
    } else {
      std::this_thread::sleep_for(pause = std::min(2 * pause, kWaitSlice));
    }
    context_.expectOk("getTransferStatus", context_.engine().getTransferStatus(batch_, status));
    if (prompts != nullptr && seen == seen_before && status.s == COMPLETED)
      expectPrompt(*prompts, seen, stop);
  }
  return status.s;
}

// A fault may hold up the thread that prompts. So only those rounds count in which another batch,
// which a cancellation wakes, has had its prompt.
void CheckedReader::expectPrompt(Prompts& prompts, int seen, const std::stop_token& stop) const {
  TransferEngine& engine = context_.engine();
  const auto other_prompts = std::make_shared<Prompts>();
  const BatchID other = engine.allocateBatch(1, other_prompts->callback());
  int rounds = 0;
  while (rounds < kPromptRounds && prompts.await(seen, kWaitSlice) == seen &&
         !stop.stop_requested() && engine.available()) {
    std::ignore = engine.cancelTransfer(other);
    if (other_prompts->await(rounds, kWaitSlice) > rounds) ++rounds;
  }
  std::ignore = engine.freeBatch(other);
  if (rounds == kPromptRounds)
    context_.breach("on_progress", "it did not run after its batch completed");
}

void CheckedReader::finish(const CallerTarget& target, bool completed) {
  const auto holds = [bytes = std::span(buffer_).first(target.length)](std::byte byte) {
    return std::ranges::count(bytes, byte) > 0;
  };
  const auto peer_is_the_same = [&] {
    SegmentInfo info;
    return !target.named || (context_.engine().getSegmentInfo(target.handle, info).ok() &&
                             info.incarnation == target.incarnation);
  };
  if (completed && target.of_callers && (holds(kCleared) || holds(CallerBuffers::kPoison)) &&
      peer_is_the_same()) {
    context_.breach("submitTransfer", holds(kCleared)
                                          ? "a read completed without its data"
                                          : "a read completed with an unregistered buffer's data");
  }
  buffer_.fill(kCleared);
  cleared_ = true;
}

void CheckedReader::checkUntouched() const {
  if (cleared_ && std::ranges::count(buffer_, kCleared) != std::ssize(buffer_))
    context_.breach("submitTransfer", "a read landed after its status was terminal");
}

}  // namespace moonquake::live
