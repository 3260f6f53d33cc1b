#include "engine/transports/staging/staged_copy_pipeline.h"

#include <algorithm>
#include <set>

namespace moonquake::staging {
namespace {

constexpr std::uint64_t kChunkBytes = 512 << 10;
constexpr std::uint64_t kChunkAlignment = 256;

}  // namespace

StagedCopyPipeline::StagedCopyPipeline(PeerChannel& channel, Delegate& delegate,
                                       PeerChannel& wire_channel, BuiltinTransport& transport,
                                       BounceBufferAllocator& allocator)
    : DataConnection(channel.peer().newConnectionId()),
      channel_(channel),
      delegate_(delegate),
      wire_channel_(wire_channel),
      transport_(transport),
      allocator_(allocator),
      on_wire_attempt_end_(
          std::make_shared<const Closure>(lifetime_.guard([this] { channel_.scheduleAdvance(); }))),
      heartbeat_timer_(channel.runtime().network.makeTimer([this] { sendHeartbeat(); })),
      copier_(channel.runtime().gpus, channel.runtime().network) {}

StagedCopyPipeline::~StagedCopyPipeline() { stop(); }

PendingStop StagedCopyPipeline::stop() {
  std::vector<std::shared_ptr<Attempt>> wire_attempts;
  std::set<const Attempt*> to_cancel;
  for (Chunk& chunk : chunks_) {
    if (chunk.wire_attempt)
      to_cancel.insert(wire_attempts.emplace_back(std::move(chunk.wire_attempt)).get());
  }
  if (wire_attempts.empty()) return {};
  // A wire attempt that is not staged at this end uses the task's own buffer.
  return wire_channel_.failIf(
      [&to_cancel](const Attempt& attempt) { return to_cancel.contains(&attempt); },
      {FailureReason::kCanceled, "its bounce buffer was closed"});
}

GpuEnds StagedCopyPipeline::stagedEnds(const Attempt& attempt) const {
  return {attempt.staged.local || attempt.route.isStagedLocal(channel_.type()),
          attempt.staged.remote || attempt.route.isStagedRemote(channel_.type())};
}

std::uint64_t StagedCopyPipeline::maxChunkBytes(const Attempt& attempt) {
  const auto [staged_local, staged_remote] = stagedEnds(attempt);
  if (staged_local && !local_buffer_) {
    local_buffer_.emplace(allocator_, [this](const Status& status) {
      if (!status.ok()) return delegate_.onError(status.message());
      channel_.scheduleAdvance();
    });
  }
  if (staged_remote && !known_to_target) openRemoteBuffer();
  if ((staged_local && !local_buffer_->ready()) || (staged_remote && !remote_buffer_)) return 0;
  // There must be space for a chunk even if the end of the bounce buffer has to be skipped.
  const bool fits =
      chunks_.size() < kMaxChunks && bytes_in_use_ + 2 * kChunkBytes <= kBounceBufferBytes;
  return fits ? kChunkBytes : 0;
}

void StagedCopyPipeline::openRemoteBuffer() {
  known_to_target = true;
  armHeartbeat();
  channel_.peer().session().call(OpenBounceBufferRequest{id, channel_.type()}, lifetime_,
                                 [this](const Status& status, EmptyMessage) {
                                   if (!status.ok())
                                     delegate_.onError("at the peer, " + status.message());
                                 });
}

void StagedCopyPipeline::add(const Slice& slice) {
  const std::uint64_t length = (slice.length + kChunkAlignment - 1) & ~(kChunkAlignment - 1);
  if (chunks_.empty()) next_offset_ = 0;
  const bool wraps = next_offset_ + length > kBounceBufferBytes;
  Chunk chunk{.offset = wraps ? 0 : next_offset_,
              .reserved_bytes = length + (wraps ? kBounceBufferBytes - next_offset_ : 0),
              .staged = stagedEnds(*slice.attempt)};
  next_offset_ = chunk.offset + length;
  bytes_in_use_ += chunk.reserved_bytes;

  if (slice.isWrite() && chunk.staged.local) chunk.step = Step::kLocalCopy;
  if (!slice.isWrite() && chunk.staged.remote) chunk.step = Step::kRemoteCopy;
  chunks_.push_back(chunk);
}

void StagedCopyPipeline::endStep(std::size_t index, const TaskFailure& failure) {
  Chunk& chunk = chunks_[index];
  const Slice& slice = in_flight[index];
  chunk.step_started = false;
  chunk.wire_attempt.reset();
  channel_.scheduleAdvance();
  if (failure) {
    chunk.step = Step::kDropped;
    return channel_.failAttempt(*slice.attempt, failure);
  }
  const Step last = slice.isWrite() ? Step::kRemoteCopy : Step::kLocalCopy;
  if (chunk.step == Step::kWire) {
    const bool staged = slice.isWrite() ? chunk.staged.remote : chunk.staged.local;
    chunk.step = staged ? last : Step::kDone;
  } else {
    chunk.step = chunk.step == last ? Step::kDone : Step::kWire;
  }
}

void StagedCopyPipeline::advance() {
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    Chunk& chunk = chunks_[i];
    if (chunk.wire_attempt && !checkWireAttempt(i)) return;
    if (!chunk.step_started && chunk.step < Step::kDone && !in_flight[i].attempt->active()) {
      chunk.step = Step::kDropped;
    }
  }
  startSteps();

  for (; !chunks_.empty() && chunks_.front().step >= Step::kDone; ++first_number_) {
    const Slice slice = std::move(in_flight.front());
    const bool done = chunks_.front().step == Step::kDone;
    bytes_in_use_ -= chunks_.front().reserved_bytes;
    in_flight.pop_front();
    chunks_.pop_front();
    if (done) {
      slice.complete();
    } else {
      slice.attempt->onSliceReturned();
    }
    if (channel_.hasWaitingWork()) channel_.scheduleAdvance();
  }
}

bool StagedCopyPipeline::checkWireAttempt(std::size_t index) {
  Attempt& wire_attempt = *chunks_[index].wire_attempt;
  const Attempt& attempt = *in_flight[index].attempt;
  if (wire_attempt.active() && !attempt.active()) {
    // This lets the wire's channel learn of a missed deadline.
    wire_channel_.abort(wire_attempt, attempt.failure());
    wire_channel_.scheduleAdvance();
  }
  const TransferStatusEnum status = wire_attempt.status().s;
  if (status == PENDING) return true;
  if (status != COMPLETED && wire_attempt.staged.any() && attempt.active()) {
    in_flight[index].attempt->staged |= wire_attempt.staged;
    delegate_.onError("the other end must be staged too");
    return false;
  }
  // It is the bounce buffer that is stale. Only the peer's reply to a copy request can say that the
  // task's buffer is.
  if (status != COMPLETED && wire_attempt.failure().reason == FailureReason::kStale &&
      attempt.active() && chunks_[index].staged.remote) {
    delegate_.onError("the peer has closed its bounce buffer");
    return false;
  }
  endStep(index, status == COMPLETED ? TaskFailure{} : TaskFailure(wire_attempt.failure()));
  return true;
}

void StagedCopyPipeline::startSteps() {
  std::map<int, std::vector<std::uint64_t>> local_copies;
  CopyChunksRequest remote_copies{id, {}};
  bool any_wire_attempt = false;
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    Chunk& chunk = chunks_[i];
    if (chunk.step >= Step::kDone || chunk.step_started) continue;
    const Slice& slice = in_flight[i];
    // An abandoned write to the peer's bounce buffer could land over what the peer copies there.
    if (chunk.step == Step::kRemoteCopy && remote_buffer_ &&
        channel_.peer().awaitsFence({remote_buffer_->base + chunk.offset, slice.length})) {
      continue;
    }
    chunk.step_started = true;
    const std::uint64_t number = first_number_ + i;
    if (chunk.step == Step::kLocalCopy) {
      local_copies[slice.attempt->buffer->gpu].push_back(number);
    } else if (chunk.step == Step::kRemoteCopy) {
      const TaskRoute& route = slice.attempt->route;
      remote_copies.chunks.push_back(
          {number, slice.isWrite(), route.remote_region, slice.remote(), chunk.offset, slice.length,
           slice.isWrite() ? channel_.peer().clock().expiryFor(route.deadline) : kNeverExpires});
    } else {
      startWireAttempt(i);
      any_wire_attempt = true;
    }
  }
  for (auto& [gpu, numbers] : local_copies) startLocalCopies(gpu, std::move(numbers));
  if (!remote_copies.chunks.empty()) requestRemoteCopies(remote_copies);
  if (any_wire_attempt) wire_channel_.scheduleAdvance();
}

void StagedCopyPipeline::startWireAttempt(std::size_t index) {
  Chunk& chunk = chunks_[index];
  const Slice& slice = in_flight[index];
  TaskRoute route = slice.attempt->route;
  Request request{.opcode = slice.attempt->opcode,
                  .source = slice.local(),
                  .target_offset = slice.remote(),
                  .length = slice.length,
                  .priority = slice.attempt->priority,
                  .route = &route};
  if (chunk.staged.local) {
    route.local_region = local_buffer_->region();
    request.source = reinterpret_cast<void*>(local_buffer_->base() + chunk.offset);
  }
  if (chunk.staged.remote) {
    route.remote_region = remote_buffer_->region;
    route.remote_gpu = -1;
    request.target_offset = remote_buffer_->base + chunk.offset;
  }
  chunk.wire_attempt = std::make_shared<Attempt>(std::span(&request, 1), on_wire_attempt_end_);
  chunk.wire_attempt->markAsStep();
  chunk.wire_attempt->buffer = transport_.findBuffer(route.local_region);
  if (chunk.wire_attempt->buffer == nullptr) return chunk.wire_attempt->fail(unregisteredFailure());
  wire_channel_.add(chunk.wire_attempt);
}

void StagedCopyPipeline::startLocalCopies(int gpu, std::vector<std::uint64_t> numbers) {
  std::vector<CudaCopy> copies;
  copies.reserve(numbers.size());
  for (const std::uint64_t number : numbers) {
    const Slice& slice = in_flight[number - first_number_];
    const std::uint64_t staged = local_buffer_->base() + chunks_[number - first_number_].offset;
    const auto device = reinterpret_cast<std::uint64_t>(slice.local());
    copies.push_back(slice.isWrite() ? CudaCopy{staged, device, slice.length}
                                     : CudaCopy{device, staged, slice.length});
  }
  copier_.submit(gpu, std::move(copies),
                 [this, numbers = std::move(numbers)](const Status& status) {
                   const TaskFailure failure = failureUnless(status, FailureReason::kTransport);
                   for (const std::uint64_t number : numbers)
                     endStep(number - first_number_, failure);
                 });
}

void StagedCopyPipeline::requestRemoteCopies(const CopyChunksRequest& request) {
  armHeartbeat();
  channel_.peer().session().call(
      request, lifetime_, [this](const Status& status, const CopyChunksRequest::Reply& reply) {
        if (!status.ok()) return delegate_.onError("at the peer, " + status.message());
        for (const CopyChunksRequest::RefusedChunk& refused : reply.refused) {
          if (!endRemoteCopy(refused.number, refusedByPeerFailure(refused.reason))) {
            return delegate_.onError("the peer refused a chunk that it was not sent");
          }
        }
      });
}

void StagedCopyPipeline::armHeartbeat() {
  if (std::exchange(heartbeat_armed_, true)) return;
  heartbeat_timer_->arm(channel_.runtime().env.now() +
                        channel_.peer().session().heartbeatInterval());
}

void StagedCopyPipeline::sendHeartbeat() {
  heartbeat_armed_ = false;
  const auto at_peer = [](const Chunk& chunk) { return chunk.step == Step::kRemoteCopy; };
  if (!remote_buffer_ || std::ranges::any_of(chunks_, at_peer)) requestRemoteCopies({id, {}});
}

bool StagedCopyPipeline::endRemoteCopy(std::uint64_t number, const TaskFailure& failure) {
  const std::uint64_t index = number - first_number_;
  if (index >= chunks_.size() || chunks_[index].step != Step::kRemoteCopy ||
      !chunks_[index].step_started) {
    return false;
  }
  if (failure.reason == FailureReason::kTimeout &&
      channel_.runtime().env.now() < in_flight[index].attempt->route.deadline) {
    // An expiry is conservative. The chunk is still in the bounce buffer, and we now have a newer
    // reading of the target's clock, so the copy is requested again.
    chunks_[index].step_started = false;
    channel_.scheduleAdvance();
  } else {
    endStep(index, failure);
  }
  return true;
}

bool StagedCopyPipeline::onNotice(const BounceBufferStatusNotice& notice) {
  channel_.peer().clock().recordReading(notice.time, channel_.runtime().env.now());
  const std::string error = "at the peer, " + notice.error;
  if (remote_buffer_) {
    TaskFailure failure =
        notice.error.empty() ? TaskFailure{} : TaskFailure{FailureReason::kTransport, error};
    if (notice.expired) failure = timeoutFailure();
    return std::ranges::all_of(
        notice.chunks, [&](std::uint64_t number) { return endRemoteCopy(number, failure); });
  }
  if (notice.error.empty()) {
    remote_buffer_ = {notice.region, notice.base};
    channel_.scheduleAdvance();
  } else {
    delegate_.onError(error);
  }
  return true;
}

}  // namespace moonquake::staging
