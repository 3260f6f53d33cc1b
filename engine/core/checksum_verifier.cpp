#include "engine/core/checksum_verifier.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <functional>

#include "engine/transports/common/attempt.h"
#include "engine/util/worker_pool.h"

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
  permit_->revoke();
  const MutexLock lock(mutex_);
  outcome_ = TaskFailure{FailureReason::kCanceled};
}

void ChecksumComparison::end(TaskFailure failure) {
  if (const MutexLock lock(mutex_); !outcome_) outcome_ = std::move(failure);
  on_end_();
}

ChecksumVerifier::ChecksumVerifier(ControlService& control, const MemoryRegistry& registry)
    : control_(control), hasher_(control.runtime, registry) {
  control.server.serveLater<ChecksumRequest>(
      lifetime_, [this](ServerSession&, const ChecksumRequest& chunk,
                        ControlServer::Respond<ChecksumRequest> respond) {
        if (chunk.length > ChecksumRequest::kMaxLength)
          return respond(Status::InvalidArgument("the range is too long to hash"), {});
        hasher_.add({chunk, kGlobalReadOnly, nullptr, std::move(respond)});
      });
}

std::shared_ptr<ChecksumComparison> ChecksumVerifier::start(const TaskRun& run, Closure on_end) {
  auto comparison = std::make_shared<ChecksumComparison>(run, std::move(on_end));
  control_.runtime.network.post(
      lifetime_.guard([this, comparison] { compareNextChunk(comparison); }));
  return comparison;
}

// A request is sent only when this engine has hashed its own end, which keeps requests from piling
// up at the target.
void ChecksumVerifier::compareNextChunk(const ComparisonPtr& comparison) {
  if (comparison->outcome()) return;
  const std::uint64_t offset = comparison->compared_;
  const std::uint64_t length =
      std::min(comparison->local_.length - offset, ChecksumRequest::kMaxLength);
  const auto compare = [this, comparison, length](std::uint64_t local_hash,
                                                  const TaskFailure& failure,
                                                  ChecksumRequest::Reply remote) {
    if (failure) return comparison->end(failure);
    if (!remote.found) return comparison->end(unregisteredByPeerFailure());
    if (remote.hash != local_hash)
      return comparison->end({FailureReason::kCorrupt, "the checksums of its two ends differ"});
    comparison->compared_ += length;
    if (comparison->compared_ == comparison->local_.length) return comparison->end({});
    compareNextChunk(comparison);
  };
  const auto on_hashed = [=, this](const Status& status, const ChecksumRequest::Reply& local) {
    if (comparison->outcome()) return;
    if (!status.ok()) return comparison->end({FailureReason::kTransport, status.message()});
    if (!local.found) return comparison->end(unregisteredFailure());
    hashRemote(comparison, {comparison->route_.remote_region, comparison->remote_ + offset, length},
               lifetime_.guard(std::bind_front(compare, local.hash)));
  };
  hasher_.add({{comparison->route_.local_region, comparison->local_.base + offset, length},
               kLocalReadWrite,
               comparison->permit_,
               on_hashed});
}

void ChecksumVerifier::hashRemote(const ComparisonPtr& comparison, const ChecksumRequest& chunk,
                                  ChecksumCallback done) {
  const TaskRoute& route = comparison->route_;
  if (route.peer->file) return hashFile(route, chunk, std::move(done));
  if (route.peer->isSelf()) {
    return hasher_.add({chunk, kLocalReadWrite, comparison->permit_,
                        [done](const Status& status, const ChecksumRequest::Reply& reply) {
                          done(failureUnless(status, FailureReason::kTransport), reply);
                        }});
  }
  Peer* peer = control_.peers.find(*route.peer);
  if (peer == nullptr) return done(shutDownFailure(), {});
  peer->checksum(route.identity, chunk, route.deadline, std::move(done));
}

void ChecksumVerifier::hashFile(const TaskRoute& route, const ChecksumRequest& chunk,
                                ChecksumCallback done) {
  if (!control_.start_file_attempt) return done(shutDownFailure(), {});
  // The buffer is not zeroed, so its pages cost nothing while the read is queued.
  const std::shared_ptr<std::byte[]> bytes(new std::byte[chunk.length]);
  const auto read = std::make_shared<std::shared_ptr<Attempt>>();
  const auto on_read = [bytes, read, &workers = control_.runtime.workers, done = std::move(done)] {
    const std::shared_ptr<Attempt> ended = std::move(*read);
    if (ended->status().s != COMPLETED) return done(ended->failure(), {});
    workers.call([bytes, length = ended->length()] { return XXH3_64bits(bytes.get(), length); },
                 [done](std::uint64_t hash) { done({}, {true, hash}); });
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

}  // namespace moonquake
