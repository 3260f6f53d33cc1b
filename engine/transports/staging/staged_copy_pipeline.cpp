#include "engine/transports/staging/staged_copy_pipeline.h"

#include <algorithm>
#include <set>

namespace moonquake::staging {
namespace {

constexpr std::uint64_t kPieceBytes = 512 << 10;
constexpr std::uint64_t kPieceAlignment = 256;
constexpr Duration kAskWhileNewsIsOwed = std::chrono::milliseconds(250);

}  // namespace

Relay::Relay(Lane& lane, Owner& owner, Lane& wire, NetTransport& transport, StageStore& store)
    : Carrier(lane.peer().newConnectionId()),
      lane_(lane),
      owner_(owner),
      wire_(wire),
      transport_(transport),
      store_(store),
      on_hop_end_(
          std::make_shared<const Closure>(lifetime_.guard([this] { lane_.advanceSoon(); }))),
      news_timer_(lane.runtime().network.makeTimer([this] { askForSignOfLife(); })),
      copier_(lane.runtime().gpus, lane.runtime().network) {}

Relay::~Relay() { stop(); }

RetryStop Relay::stop() {
  std::vector<std::shared_ptr<Job>> hops;
  std::set<const Job*> ours;
  for (Piece& piece : pieces_) {
    if (piece.hop) ours.insert(hops.emplace_back(std::move(piece.hop)).get());
  }
  if (hops.empty()) return nullptr;
  wire_.recall([&ours](const Job& job) { return ours.contains(&job); },
               {FailureReason::kCanceled, "its stage was closed"});
  // A hop that is not staged at this end uses the task's own buffer.
  const RetryStop retry = [hops = std::move(hops)] {
    const bool ended = std::ranges::none_of(hops, &Job::draining);
    return ended ? Status() : Status::Unavailable("a staged transfer is on a stuck connection");
  };
  return retry().ok() ? nullptr : retry;
}

std::uint64_t Relay::roomFor(const Job& job) {
  const bool here = job.route.stagedHere(lane_.type());
  const bool there = job.route.stagedThere(lane_.type());
  if (here && !near_) {
    near_.emplace(store_, [this](const Status& status) {
      if (!status.ok()) return owner_.onFault(status.message());
      lane_.advanceSoon();
    });
  }
  if (there && !known_to_target) openFarStage();
  if ((here && !near_->ready()) || (there && !far_)) return 0;
  // Enough for a piece, even if the end of the stage must be skipped.
  const bool fits = pieces_.size() < kMaxPieces && bytes_taken_ + 2 * kPieceBytes <= kStageBytes;
  return fits ? kPieceBytes : 0;
}

void Relay::openFarStage() {
  known_to_target = true;
  expectNews();
  lane_.peer().session().call(OpenStage{id, lane_.type()}, lifetime_,
                              [this](const Status& status, Empty) {
                                if (!status.ok())
                                  owner_.onFault("at the peer, " + status.message());
                              });
}

void Relay::add(const Slice& slice) {
  const std::uint64_t length = (slice.length + kPieceAlignment - 1) & ~(kPieceAlignment - 1);
  if (pieces_.empty()) next_offset_ = 0;
  const bool wraps = next_offset_ + length > kStageBytes;
  Piece piece{.offset = wraps ? 0 : next_offset_,
              .span = length + (wraps ? kStageBytes - next_offset_ : 0)};
  next_offset_ = piece.offset + length;
  bytes_taken_ += piece.span;

  const Route& route = slice.job->route;
  if (slice.writes() && route.stagedHere(lane_.type())) piece.step = Step::kHere;
  if (!slice.writes() && route.stagedThere(lane_.type())) piece.step = Step::kThere;
  pieces_.push_back(piece);
}

void Relay::endStep(std::size_t index, const Failure& failure) {
  Piece& piece = pieces_[index];
  const Slice& slice = in_flight[index];
  const Route& route = slice.job->route;
  piece.started = false;
  piece.hop.reset();
  lane_.advanceSoon();
  if (failure) {
    piece.step = Step::kDropped;
    return lane_.doom(*slice.job, failure);
  }
  const Step last = slice.writes() ? Step::kThere : Step::kHere;
  if (piece.step == Step::kWire) {
    const bool staged =
        slice.writes() ? route.stagedThere(lane_.type()) : route.stagedHere(lane_.type());
    piece.step = staged ? last : Step::kThrough;
  } else {
    piece.step = piece.step == last ? Step::kThrough : Step::kWire;
  }
}

void Relay::advance() {
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    Piece& piece = pieces_[i];
    if (piece.hop && !watchHop(i)) return;
    if (!piece.started && piece.step < Step::kThrough && !in_flight[i].job->wanted()) {
      piece.step = Step::kDropped;
    }
  }
  startSteps();

  for (; !pieces_.empty() && pieces_.front().step >= Step::kThrough; ++first_number_) {
    const Slice slice = std::move(in_flight.front());
    const bool through = pieces_.front().step == Step::kThrough;
    bytes_taken_ -= pieces_.front().span;
    in_flight.pop_front();
    pieces_.pop_front();
    if (through) {
      slice.job->sliceLanded(slice.length);
    } else {
      slice.job->sliceReturned();
    }
    if (lane_.hasWaitingWork()) lane_.advanceSoon();
  }
}

bool Relay::watchHop(std::size_t index) {
  Job& hop = *pieces_[index].hop;
  const Job& job = *in_flight[index].job;
  if (hop.wanted() && !job.wanted()) {
    wire_.doom(hop, job.failure());
    wire_.advanceSoon();
  }
  const TransferStatusEnum status = hop.status().s;
  if (status == PENDING) return true;
  // It is the stage that is gone. Only the peer's answer to a move can speak for the buffer.
  if (status != COMPLETED && hop.failure().reason == FailureReason::kStale && job.wanted() &&
      job.route.stagedThere(lane_.type())) {
    owner_.onFault("the peer has closed its stage");
    return false;
  }
  endStep(index, status == COMPLETED ? Failure{} : Failure(hop.failure()));
  return true;
}

void Relay::startSteps() {
  std::map<int, std::vector<std::uint64_t>> here;
  MovePieces there{id, {}};
  bool any_hop = false;
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    Piece& piece = pieces_[i];
    if (piece.step >= Step::kThrough || std::exchange(piece.started, true)) continue;
    const Slice& slice = in_flight[i];
    const std::uint64_t number = first_number_ + i;
    if (piece.step == Step::kHere) {
      here[slice.job->buffer->gpu].push_back(number);
    } else if (piece.step == Step::kThere) {
      const Route& route = slice.job->route;
      there.items.push_back(
          {number, slice.writes(), route.remote_region, slice.remote(), piece.offset, slice.length,
           slice.writes() ? lane_.peer().clock().expiryFor(route.deadline) : kNeverExpires});
    } else {
      startHop(i);
      any_hop = true;
    }
  }
  for (auto& [gpu, numbers] : here) copyHere(gpu, std::move(numbers));
  if (!there.items.empty()) moveThere(there);
  if (any_hop) wire_.advanceSoon();
}

void Relay::startHop(std::size_t index) {
  Piece& piece = pieces_[index];
  const Slice& slice = in_flight[index];
  Route route = slice.job->route;
  Request request{.opcode = slice.job->opcode,
                  .source = slice.local(),
                  .target_offset = slice.remote(),
                  .length = slice.length,
                  .priority = slice.job->priority,
                  .route = &route};
  if (route.stagedHere(lane_.type())) {
    route.local_region = near_->region();
    request.source = reinterpret_cast<void*>(near_->base() + piece.offset);
  }
  if (route.stagedThere(lane_.type())) {
    route.remote_region = far_->region;
    request.target_offset = far_->base + piece.offset;
  }
  piece.hop = std::make_shared<Job>(request, on_hop_end_);
  piece.hop->markStarted();
  piece.hop->buffer = transport_.findBuffer(route.local_region);
  if (piece.hop->buffer == nullptr) return piece.hop->doom(unregisteredFailure());
  wire_.add(piece.hop);
}

void Relay::copyHere(int gpu, std::vector<std::uint64_t> numbers) {
  std::vector<CudaCopy> copies;
  copies.reserve(numbers.size());
  for (const std::uint64_t number : numbers) {
    const Slice& slice = in_flight[number - first_number_];
    const std::uint64_t staged = near_->base() + pieces_[number - first_number_].offset;
    const auto device = reinterpret_cast<std::uint64_t>(slice.local());
    copies.push_back(slice.writes() ? CudaCopy{staged, device, slice.length}
                                    : CudaCopy{device, staged, slice.length});
  }
  copier_.start(gpu, std::move(copies), [this, numbers = std::move(numbers)](const Status& status) {
    const Failure failure = failureUnless(status, FailureReason::kTransport);
    for (const std::uint64_t number : numbers) endStep(number - first_number_, failure);
  });
}

void Relay::moveThere(const MovePieces& request) {
  expectNews();
  lane_.peer().session().call(
      request, lifetime_, [this](const Status& status, const MovePieces::Reply& reply) {
        if (!status.ok()) return owner_.onFault("at the peer, " + status.message());
        for (const MovePieces::Refused& refused : reply.refused) {
          if (!endStepThere(refused.number, refusedByPeerFailure(refused.reason))) {
            return owner_.onFault("the peer refused a piece that it was not given");
          }
        }
      });
}

void Relay::expectNews() {
  if (std::exchange(news_timer_armed_, true)) return;
  news_timer_->arm(lane_.runtime().env.now() + kAskWhileNewsIsOwed);
}

void Relay::askForSignOfLife() {
  news_timer_armed_ = false;
  const auto with_peer = [](const Piece& piece) { return piece.step == Step::kThere; };
  if (!far_ || std::ranges::any_of(pieces_, with_peer)) moveThere({id, {}});
}

bool Relay::endStepThere(std::uint64_t number, const Failure& failure) {
  const std::uint64_t index = number - first_number_;
  if (index >= pieces_.size() || pieces_[index].step != Step::kThere || !pieces_[index].started) {
    return false;
  }
  if (failure.reason == FailureReason::kTimeout &&
      lane_.runtime().env.now() < in_flight[index].job->route.deadline) {
    // An expiry errs early. The piece is still in the stage, and there is now a newer reading.
    pieces_[index].started = false;
    lane_.advanceSoon();
  } else {
    endStep(index, failure);
  }
  return true;
}

bool Relay::onNews(const StageNews& news) {
  lane_.peer().clock().note(news.time, lane_.runtime().env.now());
  const std::string error = "at the peer, " + news.error;
  if (far_) {
    Failure failure = news.error.empty() ? Failure{} : Failure{FailureReason::kTransport, error};
    if (news.expired) failure = timeoutFailure();
    return std::ranges::all_of(news.pieces,
                               [&](std::uint64_t number) { return endStepThere(number, failure); });
  }
  if (news.error.empty()) {
    far_ = {news.region, news.base};
    lane_.advanceSoon();
  } else {
    owner_.onFault(error);
  }
  return true;
}

}  // namespace moonquake::staging
