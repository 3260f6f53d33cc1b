#include "engine/core/checksum_verifier.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "engine/platform/gpu/gpu_set.h"
#include "engine/platform/topology/location.h"
#include "engine/transports/common/attempt.h"

namespace moonquake {

Verification::Verification(const Task& task, Closure on_end)
    : route_(task.route),
      local_(task.localRange()),
      remote_(task.request.target_offset),
      deadline_(task.deadline),
      on_end_(std::move(on_end)) {}

std::optional<Failure> Verification::outcome() {
  const Lock lock(mutex_);
  return outcome_;
}

void Verification::cancel() {
  const Lock lock(mutex_);
  outcome_ = Failure{FailureReason::kCanceled};
}

void Verification::end(Failure failure) {
  if (const Lock lock(mutex_); !outcome_) outcome_ = std::move(failure);
  on_end_();
}

Verifier::Verifier(ControlService& control, const Registry& registry)
    : control_(control), registry_(registry), work_(control.runtime.network, [this] { work(); }) {
  control.reception.serve<Checksum>(
      lifetime_, [this](Visitor&, const Checksum& piece, Checksum::Reply& reply) {
        if (piece.length > Checksum::kMaxLength)
          return Status::InvalidArgument("the range is too long to hash");
        return hash(piece, kGlobalReadOnly, reply);
      });
}

std::shared_ptr<Verification> Verifier::start(const Task& task, Closure on_end) {
  auto job = std::make_shared<Verification>(task, std::move(on_end));
  control_.runtime.network.post(lifetime_.guard([this, job] { enqueue(job); }));
  return job;
}

void Verifier::enqueue(Job job) {
  queue_.push_back(std::move(job));
  work_.schedule();
}

// Requests leave no faster than we can hash, which keeps them from piling up at the target.
void Verifier::work() {
  constexpr std::uint64_t kLeastCost = 4096;
  for (std::uint64_t spent = 0; !queue_.empty() && spent < Checksum::kMaxLength;) {
    const Job job = std::move(queue_.front());
    queue_.pop_front();
    const std::uint64_t length =
        std::min(job->local_.length - job->compared_, Checksum::kMaxLength);
    comparePiece(job, length);
    spent += std::max(length, kLeastCost);
  }
  if (!queue_.empty()) work_.schedule();
}

void Verifier::comparePiece(const Job& job, std::uint64_t length) {
  const Route& route = job->route_;
  Checksum::Reply ours;
  Status status;
  {
    const Lock lock(job->mutex_);
    if (job->outcome_) return;
    status = hash({route.local_region, job->local_.base + job->compared_, length}, kLocalReadWrite,
                  ours);
  }
  if (!status.ok()) return job->end({FailureReason::kTransport, status.message()});
  if (!ours.found) return job->end(unregisteredFailure());

  const auto compare = [this, job, length, ours](const Failure& failure, Checksum::Reply theirs) {
    if (failure) return job->end(failure);
    if (!theirs.found) return job->end(withdrawnByPeerFailure());
    if (theirs.hash != ours.hash)
      return job->end({FailureReason::kCorrupt, "the checksums of its two ends differ"});
    job->compared_ += length;
    if (job->compared_ == job->local_.length) return job->end({});
    enqueue(job);
  };
  const Checksum piece{route.remote_region, job->remote_ + job->compared_, length};
  if (route.peer->file) return hashFile(route, piece, lifetime_.guard(compare));
  if (route.peer->isSelf()) {
    Checksum::Reply theirs;
    status = hash(piece, kLocalReadWrite, theirs);
    return compare(failureUnless(status, FailureReason::kTransport), theirs);
  }
  Peer* peer = control_.peers.find(*route.peer);
  if (peer == nullptr) return job->end(shutDownFailure());
  peer->checksum(route.identity, piece, job->deadline_, lifetime_.guard(compare));
}

void Verifier::hashFile(const Route& route, const Checksum& piece, ChecksumCallback done) {
  if (!control_.start_file_job) return done(shutDownFailure(), {});
  // Not zeroed, so that its pages cost nothing while the read waits for its turn.
  const std::shared_ptr<std::byte[]> bytes(new std::byte[piece.length]);
  const auto read = std::make_shared<std::shared_ptr<moonquake::Job>>();
  const auto hash_it = [bytes, read, done = std::move(done)] {
    const std::shared_ptr<moonquake::Job> ended = std::move(*read);
    if (ended->status().s != COMPLETED) return done(ended->failure(), {});
    done({}, {true, XXH3_64bits(bytes.get(), ended->length)});
  };
  Request request{Request::READ, bytes.get(), 0, piece.address, piece.length};
  request.route = &route;
  *read = std::make_shared<moonquake::Job>(
      request, std::make_shared<const Closure>(
                   [&network = control_.runtime.network, hash_it] { network.post(hash_it); }));
  (*read)->markStarted();
  control_.start_file_job(*read);
}

Status Verifier::hash(const Checksum& piece, Permission least, Checksum::Reply& reply) {
  Status status;
  const auto read = [&](const std::string& location) {
    const void* bytes = reinterpret_cast<const void*>(piece.address);
    if (const int gpu = gpuOf(location); gpu >= 0) {
      fetched_.resize(std::max<std::size_t>(fetched_.size(), piece.length));
      status = control_.runtime.gpus.at(gpu).read(piece.address,
                                                  std::span(fetched_).first(piece.length));
      bytes = fetched_.data();
    }
    reply.hash = XXH3_64bits(bytes, piece.length);
  };
  reply.found = registry_.whileRegistered(piece.region, {piece.address, piece.length}, least, read);
  return status;
}

}  // namespace moonquake
