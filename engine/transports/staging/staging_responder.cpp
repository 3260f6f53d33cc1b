#include "engine/transports/staging/staging_responder.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace moonquake::staging {
namespace {

/// Copies can wait long for a GPU's executor, so their expiry is checked there.
class ExpiryPermit final : public CopyPermit {
 public:
  ExpiryPermit(Env& env, TargetTime expiry) : env_(env), expiry_(expiry) {}

  bool begin() override {
    expired_ = toTargetTime(env_.now()) >= expiry_;
    return !expired_;
  }
  void end() override {}
  bool expired() const { return expired_; }

 private:
  Env& env_;
  const TargetTime expiry_;
  bool expired_ = false;
};

}  // namespace

StageHost::StageHost(const Runtime& runtime, NetTransport& transport, StageStore& store,
                     Visitor& visitor, const OpenStage& request)
    : env_(runtime.env),
      transport_(transport),
      visitor_(visitor),
      id_(request.connection),
      type_(request.transport),
      stage_(store,
             [this](const Status& status) {
               tell({id_, status.message(), stage_.region(), stage_.base()});
             }),
      copier_(runtime.gpus, runtime.network) {}

Status StageHost::move(const MovePieces& request, MovePieces::Reply& reply) {
  if (request.items.empty()) return {};
  const auto in_stage = [](const MovePieces::Item& item) {
    return item.length > 0 && item.offset < kStageBytes && item.length <= kStageBytes - item.offset;
  };
  if (!stage_.ready() || moving_count_ + request.items.size() > kMaxPieces ||
      !std::ranges::all_of(request.items, in_stage)) {
    return Status::InvalidArgument("the pieces do not fit the stage");
  }
  std::map<std::pair<int, TargetTime>, Items> by_gpu_and_expiry;
  for (const MovePieces::Item& item : request.items) {
    int gpu = -1;
    if (const FailureReason reason = judge(item, gpu); reason != FailureReason::kNone) {
      reply.refused.push_back({item.number, reason});
    } else {
      by_gpu_and_expiry[{gpu, item.expiry}].push_back(item);
    }
  }
  for (auto& [key, items] : by_gpu_and_expiry) copy(key.first, key.second, std::move(items));
  return {};
}

FailureReason StageHost::judge(const MovePieces::Item& item, int& gpu) const {
  const ServedBuffer* buffer = transport_.findBuffer(item.region);
  if (buffer == nullptr) return FailureReason::kStale;
  if (!buffer->holds(item.address, item.length)) return FailureReason::kOutOfRange;
  gpu = buffer->gpu;
  const bool allowed = permits(buffer->perm, item.to_gpu);
  return allowed && gpu >= 0 ? FailureReason::kNone : FailureReason::kDenied;
}

void StageHost::copy(int gpu, TargetTime expiry, Items items) {
  std::vector<CudaCopy> copies;
  copies.reserve(items.size());
  for (const MovePieces::Item& item : items) {
    const std::uint64_t staged = stage_.base() + item.offset;
    copies.push_back(item.to_gpu ? CudaCopy{item.address, staged, item.length}
                                 : CudaCopy{staged, item.address, item.length});
    ++moving_[item.region];
  }
  moving_count_ += items.size();
  const auto permit = std::make_shared<ExpiryPermit>(env_, expiry);
  auto report = [this, permit, items = std::move(items)](const Status& status) {
    StageNews news{.connection = id_, .error = status.message(), .expired = permit->expired()};
    for (const MovePieces::Item& item : items) {
      news.pieces.push_back(item.number);
      if (--moving_[item.region] == 0) moving_.erase(item.region);
    }
    moving_count_ -= items.size();
    tell(std::move(news));
  };
  copier_.start(gpu, std::move(copies), std::move(report), permit);
}

void StageHost::tell(StageNews news) {
  news.time = toTargetTime(env_.now());
  visitor_.send(encodeFrame(StageNews::kType, 0, news));
}

}  // namespace moonquake::staging
