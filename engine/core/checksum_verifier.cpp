#include "engine/core/checksum_verifier.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/transports/common/attempt.h"

namespace moonquake {

ChecksumComparison::ChecksumComparison(const TaskRun& run, Closure on_end)
    : route_(run.route),
      local_(run.localRange()),
      remote_(run.remoteRange().base),
      on_end_(std::move(on_end)) {}

std::optional<TaskFailure> ChecksumComparison::outcome() {
  const MutexLock lock(mutex_);
  return outcome_;
}

void ChecksumComparison::cancel() {
  const MutexLock lock(mutex_);
  outcome_ = TaskFailure{FailureReason::kCanceled};
}

void ChecksumComparison::end(TaskFailure failure) {
  if (const MutexLock lock(mutex_); !outcome_) outcome_ = std::move(failure);
  on_end_();
}

ChecksumVerifier::ChecksumVerifier(ControlService& control, const MemoryRegistry& registry)
    : control_(control),
      registry_(registry),
      deferred_work_(control.runtime.network, [this] { processQueue(); }) {
  control.server.serve<ChecksumRequest>(
      lifetime_,
      [this](ServerSession&, const ChecksumRequest& chunk, ChecksumRequest::Reply& reply) {
        if (chunk.length > ChecksumRequest::kMaxLength)
          return Status::InvalidArgument("the range is too long to hash");
        return hash(chunk, kGlobalReadOnly, reply);
      });
}

std::shared_ptr<ChecksumComparison> ChecksumVerifier::start(const TaskRun& run, Closure on_end) {
  auto comparison = std::make_shared<ChecksumComparison>(run, std::move(on_end));
  control_.runtime.network.post(lifetime_.guard([this, comparison] { enqueue(comparison); }));
  return comparison;
}

void ChecksumVerifier::enqueue(ComparisonPtr comparison) {
  queue_.push_back(std::move(comparison));
  deferred_work_.schedule();
}

// Requests are sent no faster than this engine can hash, which keeps them from piling up at the
// target.
void ChecksumVerifier::processQueue() {
  constexpr std::uint64_t kMinChunkCost = 4096;
  for (std::uint64_t spent = 0; !queue_.empty() && spent < ChecksumRequest::kMaxLength;) {
    const ComparisonPtr comparison = std::move(queue_.front());
    queue_.pop_front();
    const std::uint64_t length =
        std::min(comparison->local_.length - comparison->compared_, ChecksumRequest::kMaxLength);
    compareChunk(comparison, length);
    spent += std::max(length, kMinChunkCost);
  }
  if (!queue_.empty()) deferred_work_.schedule();
}

void ChecksumVerifier::compareChunk(const ComparisonPtr& comparison, std::uint64_t length) {
  const TaskRoute& route = comparison->route_;
  ChecksumRequest::Reply local_sum;
  Status status;
  {
    const MutexLock lock(comparison->mutex_);
    if (comparison->outcome_) return;
    status = hash({route.local_region, comparison->local_.base + comparison->compared_, length},
                  kLocalReadWrite, local_sum);
  }
  if (!status.ok()) return comparison->end({FailureReason::kTransport, status.message()});
  if (!local_sum.found) return comparison->end(unregisteredFailure());

  const auto compare = [this, comparison, length, local_sum](const TaskFailure& failure,
                                                             ChecksumRequest::Reply remote_sum) {
    if (failure) return comparison->end(failure);
    if (!remote_sum.found) return comparison->end(unregisteredByPeerFailure());
    if (remote_sum.hash != local_sum.hash)
      return comparison->end({FailureReason::kCorrupt, "the checksums of its two ends differ"});
    comparison->compared_ += length;
    if (comparison->compared_ == comparison->local_.length) return comparison->end({});
    enqueue(comparison);
  };
  const ChecksumRequest chunk{route.remote_region, comparison->remote_ + comparison->compared_,
                              length};
  if (route.peer->file) return hashFile(route, chunk, lifetime_.guard(compare));
  if (route.peer->isSelf()) {
    ChecksumRequest::Reply remote_sum;
    status = hash(chunk, kLocalReadWrite, remote_sum);
    return compare(failureUnless(status, FailureReason::kTransport), remote_sum);
  }
  Peer* peer = control_.peers.find(*route.peer);
  if (peer == nullptr) return comparison->end(shutDownFailure());
  peer->checksum(route.identity, chunk, route.deadline, lifetime_.guard(compare));
}

void ChecksumVerifier::hashFile(const TaskRoute& route, const ChecksumRequest& chunk,
                                ChecksumCallback done) {
  if (!control_.start_file_attempt) return done(shutDownFailure(), {});
  // The buffer is not zeroed, so its pages cost nothing while the read is queued.
  const std::shared_ptr<std::byte[]> bytes(new std::byte[chunk.length]);
  const auto read = std::make_shared<std::shared_ptr<Attempt>>();
  const auto on_read = [bytes, read, done = std::move(done)] {
    const std::shared_ptr<Attempt> ended = std::move(*read);
    if (ended->status().s != COMPLETED) return done(ended->failure(), {});
    done({}, {true, XXH3_64bits(bytes.get(), ended->length())});
  };
  Request request{Request::READ, bytes.get(), 0, chunk.address, chunk.length};
  request.route = &route;
  *read = std::make_shared<Attempt>(
      std::span(&request, 1),
      std::make_shared<const Closure>(
          [&network = control_.runtime.network, on_read] { network.post(on_read); }));
  (*read)->markAsStep();
  control_.start_file_attempt(*read);
}

Status ChecksumVerifier::hash(const ChecksumRequest& chunk, Permission min_perm,
                              ChecksumRequest::Reply& reply) {
  Status status;
  const auto read = [&](const std::string& location) {
    const void* bytes = reinterpret_cast<const void*>(chunk.address);
    if (const int gpu = gpuOf(location); gpu >= 0) {
      gpu_read_buffer_.resize(std::max<std::size_t>(gpu_read_buffer_.size(), chunk.length));
      status = control_.runtime.gpus.at(gpu).read(chunk.address,
                                                  std::span(gpu_read_buffer_).first(chunk.length));
      bytes = gpu_read_buffer_.data();
    }
    reply.hash = XXH3_64bits(bytes, chunk.length);
  };
  reply.found =
      registry_.withRegistration(chunk.region, {chunk.address, chunk.length}, min_perm, read);
  return status;
}

}  // namespace moonquake
