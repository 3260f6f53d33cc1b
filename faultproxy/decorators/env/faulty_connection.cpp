#include "faultproxy/decorators/env/faulty_connection.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>
#include <vector>

namespace moonquake {

FaultyConnection::FaultyConnection(Dependencies deps, std::optional<Address> remote,
                                   Purpose purpose, std::unique_ptr<Stream> accepted,
                                   Closure destroy)
    : deps_(deps), remote_(std::move(remote)), purpose_(purpose), destroy_(std::move(destroy)) {
  paths_[kSent] = deps_.faults.pathTo(remote_, purpose_);
  paths_[kReceived] = paths_[kSent].reversed();
  open_stream_.emplace(deps_.faults, paths_[kSent]);
  if (accepted) {
    attach(std::move(accepted));
  } else {
    connect_due_ = recordHit(kSent);
    tryConnect();
  }
}

void FaultyConnection::setHandler(Closure on_ready) {
  handler_ = on_ready ? std::make_shared<Closure>(std::move(on_ready)) : nullptr;
  if (handler_ && wakeup_pending_) wakeAt(deps_.env.now());
}

IoResult FaultyConnection::read(std::span<const std::span<std::byte>> buffers,
                                const std::function<bool()>& allowed) {
  if (!usable()) return {.error = final_error_};
  const PathState state = stateOf(kReceived);
  if (state.matched) readAhead();
  if (state.blocked) return {};

  if (received_.empty()) {
    IoResult result;
    if (!state.matched && inner_error_ == 0) {
      result = deferError(allowed ? inner_->readIf(buffers, allowed) : inner_->read(buffers));
    }
    return inner_error_ == 0 ? result : reportError();
  }
  if (allowed && !allowed()) return {};
  const TimePoint now = deps_.env.now();
  std::size_t bytes = 0;
  for (const std::span<std::byte> buffer : buffers) bytes += received_.take(buffer, now);
  if (bytes == 0) wakeAt(*received_.due());
  return {.bytes = bytes};
}

IoResult FaultyConnection::write(std::span<const std::span<const std::byte>> buffers) {
  if (!usable()) return {.error = final_error_};
  flush();
  if (inner_error_ == 0 && sent_.empty() && !stateOf(kSent).matched) {
    const IoResult result = deferError(inner_->write(buffers));
    if (inner_error_ == 0) return result;
  }
  // An error is final, so reporting it now would lose the bytes that were received before it. A
  // writer that never reads gets the error once the send buffer is full.
  if (inner_error_ != 0 && (received_.empty() || sent_.freeSpace() == 0)) {
    if (const IoResult result = reportError(); result.error != 0) return result;
  }

  std::vector<std::byte> chunk;
  for (const std::span<const std::byte> buffer : buffers) {
    const auto part = buffer.first(std::min(buffer.size(), sent_.freeSpace() - chunk.size()));
    chunk.insert(chunk.end(), part.begin(), part.end());
  }
  const std::size_t bytes = chunk.size();
  if (bytes == 0) return {};
  sent_.push(std::move(chunk), recordHit(kSent, bytes));
  flush();
  return {.bytes = bytes};
}

void FaultyConnection::close() {
  checkForReset();
  open_stream_.reset();
  handler_ = nullptr;
  received_ = {};
  // Bytes that a partition stalls would still be in the kernel's send buffer. A reset discards that
  // buffer, and an orderly close does not.
  const bool resets = remote_ && purpose_ == Purpose::kData;
  if (resets && stateOf(kSent).partitioned) sent_ = {};
  close_due_ = recordHit(kSent);
  finishClosing();
}

void FaultyConnection::wake() {
  if (close_due_) return finishClosing();
  if (usable()) {
    flush();
    if (stateOf(kReceived).matched) readAhead();
  }
  // Copied, because the handler may destroy this connection.
  const std::shared_ptr<Closure> handler = handler_;
  wakeup_pending_ = !handler;
  if (handler) (*handler)();
}

// Counts a hit on each fault that applies, and returns when the delayed traffic is due.
TimePoint FaultyConnection::recordHit(Direction direction, std::size_t bytes) {
  return deps_.env.now() + deps_.faults.evaluate(paths_[direction], bytes);
}

// Returns how many bytes the throttles allow now, and schedules a wake-up if that is 0. Throttles
// buffer no bytes, so a stream is back at full speed as soon as they are removed.
std::size_t FaultyConnection::throttleAllowance(Direction direction) {
  const StreamFaultTable::ThrottleWait& wait = throttle_waits_[direction];
  if (!deps_.faults.mustWait(wait, deps_.env.now())) {
    return std::max(kEthernetSegmentBytes, stateOf(direction).burst_bytes);
  }
  wakeAt(wait.at);
  return 0;
}

void FaultyConnection::chargeThrottles(Direction direction, std::size_t bytes) {
  deps_.faults.chargeThrottles(paths_[direction], bytes, deps_.env.now(),
                               throttle_waits_[direction]);
}

// If this returns false, a wake-up comes when the answer may have changed.
bool FaultyConnection::mayPass(Direction direction, TimePoint due) {
  if (stateOf(direction).blocked) return false;
  if (due <= deps_.env.now()) return true;
  wakeAt(due);
  return false;
}

// Only the earliest time is stored. A wake-up retries everything that is waiting, and whatever must
// wait longer sets the timer again.
void FaultyConnection::wakeAt(TimePoint when) {
  if (timer_due_ && *timer_due_ <= when) return;
  if (!timer_) {
    timer_ = deps_.executor.makeTimer([this] {
      timer_due_.reset();
      wake();
    });
  }
  timer_due_ = when;
  timer_->arm(when);
}

void FaultyConnection::attach(std::unique_ptr<Stream> stream) {
  inner_ = std::move(stream);
  inner_->setHandler([this] { wake(); });
}

bool FaultyConnection::usable() {
  checkForReset();
  return final_error_ == 0 && tryConnect();
}

void FaultyConnection::checkForReset() {
  if (!open_stream_ || !open_stream_->wasReset()) return;
  open_stream_.reset();
  inner_.reset();
  sent_ = {};
  received_ = {};
  final_error_ = ECONNRESET;
}

// Returns whether the inner stream exists now.
bool FaultyConnection::tryConnect() {
  if (!inner_ && mayPass(kSent, connect_due_)) {
    attach(deps_.executor.connect(*remote_, purpose_));
  }
  return inner_ != nullptr;
}

void FaultyConnection::flush() {
  while (inner_error_ == 0 && !sent_.empty() && mayPass(kSent, *sent_.due())) {
    std::span<const std::byte> chunk = sent_.front(TimePoint::max());
    chunk = chunk.first(std::min(chunk.size(), throttleAllowance(kSent)));
    if (chunk.empty()) return;
    const IoResult result = deferError(inner_->write({&chunk, 1}));
    if (result.bytes == 0) return;
    sent_.consume(result.bytes);
    chargeThrottles(kSent, result.bytes);
  }
}

// Reads before the user asks, because a delay counts from the arrival of the bytes.
void FaultyConnection::readAhead() {
  std::array<std::byte, 16 << 10> scratch;
  while (inner_error_ == 0 && received_.freeSpace() > 0) {
    const auto buffer = std::span(scratch).first(
        std::min({scratch.size(), received_.freeSpace(), throttleAllowance(kReceived)}));
    if (buffer.empty()) return;
    const IoResult result = deferError(inner_->read({&buffer, 1}));
    if (result.bytes == 0) return;
    received_.push({scratch.begin(), scratch.begin() + result.bytes},
                   recordHit(kReceived, result.bytes));
    chargeThrottles(kReceived, result.bytes);
  }
}

// An error comes from the peer, so the faults delay it as they delay the peer's bytes.
IoResult FaultyConnection::deferError(IoResult result) {
  if (result.error == 0) return result;
  inner_error_ = result.error;
  if (open_stream_ && !open_stream_->wasReset()) open_stream_.reset();
  error_due_ = recordHit(kReceived);
  // The inner stream gives no more wake-ups, so a waiter in the other direction needs one from us.
  if (!close_due_) wakeAt(error_due_);
  return {};
}

IoResult FaultyConnection::reportError() {
  if (mayPass(kReceived, error_due_)) final_error_ = inner_error_;
  return {.error = final_error_};
}

void FaultyConnection::finishClosing() {
  if (inner_) {
    flush();
    if (inner_error_ == 0 && (!sent_.empty() || !mayPass(kSent, *close_due_))) return;
  }
  std::exchange(destroy_, nullptr)();
}

}  // namespace moonquake
