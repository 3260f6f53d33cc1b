#include "engine/staging/stage_host.h"

#include <algorithm>

namespace moonquake::staging {

StageHost::StageHost(const Runtime& runtime, NetTransport& transport, StageStore& store,
                     Visitor& visitor, const OpenStage& request)
    : transport_(transport),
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
  std::map<int, Items> by_gpu;
  for (const MovePieces::Item& item : request.items) {
    int gpu = -1;
    if (const FailureReason reason = judge(item, gpu); reason != FailureReason::kNone) {
      reply.refused.push_back({item.number, reason});
    } else {
      by_gpu[gpu].push_back(item);
    }
  }
  for (auto& [gpu, items] : by_gpu) copy(gpu, std::move(items));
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

void StageHost::copy(int gpu, Items items) {
  std::vector<CudaCopy> copies;
  copies.reserve(items.size());
  for (const MovePieces::Item& item : items) {
    const std::uint64_t staged = stage_.base() + item.offset;
    copies.push_back(item.to_gpu ? CudaCopy{item.address, staged, item.length}
                                 : CudaCopy{staged, item.address, item.length});
    ++moving_[item.region];
  }
  moving_count_ += items.size();
  copier_.start(gpu, std::move(copies), [this, items = std::move(items)](const Status& status) {
    StageNews news{id_, status.message()};
    for (const MovePieces::Item& item : items) {
      news.pieces.push_back(item.number);
      if (--moving_[item.region] == 0) moving_.erase(item.region);
    }
    moving_count_ -= items.size();
    tell(news);
  });
}

}  // namespace moonquake::staging
