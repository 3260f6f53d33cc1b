#include "faultproxy/decorators/env/faulty_connection.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>
#include <vector>

namespace moonquake {
namespace {

constexpr auto kSent = NetworkFault::kSent;
constexpr auto kReceived = NetworkFault::kReceived;

}  // namespace

FaultyChannel::FaultyChannel(Context context, NetworkPolicy::Site site,
                             std::unique_ptr<Stream> accepted, Closure discard)
    : context_(context), site_(std::move(site)), discard_(std::move(discard)) {
  entrant_.emplace(context_.policy, site_);
  if (accepted) {
    use(std::move(accepted));
  } else {
    connect_due_ = hit(kSent);
    dial();
  }
}

void FaultyChannel::setHandler(Closure on_ready) {
  handler_ = on_ready ? std::make_shared<Closure>(std::move(on_ready)) : nullptr;
  if (handler_ && wakeup_owed_) wakeAt(context_.env.now());
}

IoResult FaultyChannel::read(std::span<const std::span<std::byte>> buffers,
                             const std::function<bool()>& allowed) {
  if (!usable()) return {.error = final_error_};
  const NetworkPolicy::Condition faults = condition(kReceived);
  if (faults.faulty) pull();
  if (faults.stalled) return {};

  if (received_.empty()) {
    IoResult result;
    if (!faults.faulty && inner_error_ == 0) {
      result = screen(allowed ? inner_->readIf(buffers, allowed) : inner_->read(buffers));
    }
    return inner_error_ == 0 ? result : reportError();
  }
  if (allowed && !allowed()) return {};
  const TimePoint now = context_.env.now();
  std::size_t bytes = 0;
  for (const std::span<std::byte> buffer : buffers) bytes += received_.take(buffer, now);
  if (bytes == 0) wakeAt(*received_.due());
  return {.bytes = bytes};
}

IoResult FaultyChannel::write(std::span<const std::span<const std::byte>> buffers) {
  if (!usable()) return {.error = final_error_};
  flush();
  if (inner_error_ == 0 && sent_.empty() && !condition(kSent).faulty) {
    const IoResult result = screen(inner_->write(buffers));
    if (inner_error_ == 0) return result;
  }
  // An error is final, so reporting it would lose what was received before it. A writer that does
  // not read hears of it when it can write no more.
  if (inner_error_ != 0 && (received_.empty() || sent_.room() == 0)) {
    if (const IoResult result = reportError(); result.error != 0) return result;
  }

  std::vector<std::byte> piece;
  for (const std::span<const std::byte> buffer : buffers) {
    const auto part = buffer.first(std::min(buffer.size(), sent_.room() - piece.size()));
    piece.insert(piece.end(), part.begin(), part.end());
  }
  const std::size_t bytes = piece.size();
  if (bytes == 0) return {};
  sent_.push(std::move(piece), hit(kSent, bytes));
  flush();
  return {.bytes = bytes};
}

void FaultyChannel::close() {
  noticeReset();
  entrant_.reset();
  handler_ = nullptr;
  received_ = {};
  // What a partition stalls would still be in the kernel, which a reset empties and a close does
  // not.
  const bool resets = site_.remote && site_.purpose == Purpose::kData;
  if (resets && condition(kSent).partitioned) sent_ = {};
  close_due_ = hit(kSent);
  finishClosing();
}

void FaultyChannel::wake() {
  if (close_due_) return finishClosing();
  if (usable()) {
    flush();
    if (condition(kReceived).faulty) pull();
  }
  const std::shared_ptr<Closure> handler = handler_;  // It may destroy this channel.
  wakeup_owed_ = !handler;
  if (handler) (*handler)();
}

NetworkPolicy::Condition FaultyChannel::condition(Direction direction) const {
  return context_.policy.condition(site_, direction);
}

// Tells the policy that something is passing now, and returns when it may go on.
TimePoint FaultyChannel::hit(Direction direction, std::size_t bytes) {
  return context_.env.now() + context_.policy.hit(site_, direction, bytes);
}

// What the throttles let move now. If that is nothing, a wake-up will come. They keep no bytes of
// their own, so a stream is at full speed as soon as they go.
std::size_t FaultyChannel::allowance(Direction direction) {
  const NetworkPolicy::Condition faults = condition(direction);
  const NetworkPolicy::Turn turn = turns_[direction];
  const bool lapsed = !faults.faulty || faults.removals != turn.removals;
  if (lapsed || turn.at <= context_.env.now()) return faults.quantum;
  wakeAt(turn.at);
  return 0;
}

void FaultyChannel::charge(Direction direction, std::size_t bytes) {
  turns_[direction] = context_.policy.charge(site_, direction, bytes, context_.env.now());
}

// If not, a wake-up will come when that may have changed.
bool FaultyChannel::mayPass(Direction direction, TimePoint due) {
  if (condition(direction).stalled) return false;
  if (due <= context_.env.now()) return true;
  wakeAt(due);
  return false;
}

// Only the earliest time is kept. Each wake-up retries all that waits, which then asks again.
void FaultyChannel::wakeAt(TimePoint when) {
  if (timer_due_ && *timer_due_ <= when) return;
  if (!timer_) {
    timer_ = context_.executor.makeTimer([this] {
      timer_due_.reset();
      wake();
    });
  }
  timer_due_ = when;
  timer_->arm(when);
}

void FaultyChannel::use(std::unique_ptr<Stream> stream) {
  inner_ = std::move(stream);
  inner_->setHandler([this] { wake(); });
}

bool FaultyChannel::usable() {
  noticeReset();
  return final_error_ == 0 && dial();
}

void FaultyChannel::noticeReset() {
  if (!entrant_ || !entrant_->wasReset()) return;
  entrant_.reset();
  inner_.reset();
  sent_ = {};
  received_ = {};
  final_error_ = ECONNRESET;
}

// Whether there is an inner stream by now.
bool FaultyChannel::dial() {
  if (!inner_ && mayPass(kSent, connect_due_)) {
    use(context_.executor.connect(*site_.remote, site_.purpose));
  }
  return inner_ != nullptr;
}

void FaultyChannel::flush() {
  while (inner_error_ == 0 && !sent_.empty() && mayPass(kSent, *sent_.due())) {
    std::span<const std::byte> piece = sent_.front(TimePoint::max());
    piece = piece.first(std::min(piece.size(), allowance(kSent)));
    if (piece.empty()) return;
    const IoResult result = screen(inner_->write({&piece, 1}));
    if (result.bytes == 0) return;
    sent_.consume(result.bytes);
    charge(kSent, result.bytes);
  }
}

// Reads ahead of the user, because a delay counts from arrival.
void FaultyChannel::pull() {
  std::array<std::byte, 16 << 10> scratch;
  while (inner_error_ == 0 && received_.room() > 0) {
    const auto buffer = std::span(scratch).first(
        std::min({scratch.size(), received_.room(), allowance(kReceived)}));
    if (buffer.empty()) return;
    const IoResult result = screen(inner_->read({&buffer, 1}));
    if (result.bytes == 0) return;
    received_.push({scratch.begin(), scratch.begin() + result.bytes}, hit(kReceived, result.bytes));
    charge(kReceived, result.bytes);
  }
}

// An error is news from the peer, so it waits as the peer's bytes do.
IoResult FaultyChannel::screen(IoResult result) {
  if (result.error == 0) return result;
  inner_error_ = result.error;
  if (entrant_ && !entrant_->wasReset()) entrant_.reset();
  error_due_ = hit(kReceived);
  // Whoever waits in the other direction has no inner wake-up to expect any more.
  if (!close_due_) wakeAt(error_due_);
  return {};
}

IoResult FaultyChannel::reportError() {
  if (mayPass(kReceived, error_due_)) final_error_ = inner_error_;
  return {.error = final_error_};
}

void FaultyChannel::finishClosing() {
  if (inner_) {
    flush();
    if (inner_error_ == 0 && (!sent_.empty() || !mayPass(kSent, *close_due_))) return;
  }
  std::exchange(discard_, nullptr)();
}

}  // namespace moonquake
