#include "harness/live/node/callers/caller_handles.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <string_view>

#include "harness/live/node/callers/caller_buffers.h"

namespace moonquake::live {

void CallerHandles::addPeer(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(peers_, name) == 0) peers_.push_back(name);
}

std::string CallerHandles::pickPeer(Random& random) const {
  const std::scoped_lock lock(mutex_);
  return peers_.empty() ? "" : random.pick(peers_);
}

std::optional<CallerTarget> CallerHandles::pickTarget(Random& random) const {
  const bool named = random.percent(40);
  const Slots& slots = named ? named_ : plain_;
  const SegmentID handle = slots[random.below(slots.size())];
  SegmentInfo info;
  if (!context_.engine().getSegmentInfo(handle, info).ok()) return std::nullopt;
  std::erase_if(info.buffers, [](const auto& buffer) { return buffer.perm == kLocalReadWrite; });
  if (std::ranges::any_of(info.buffers, CallerBuffers::isOne))
    std::erase_if(info.buffers, std::not_fn(CallerBuffers::isOne));
  if (info.buffers.empty()) return std::nullopt;
  const SegmentInfo::Buffer buffer = random.pick(info.buffers);
  // Another handle may have to look the address up first, and may lead to another peer.
  if (random.percent(10))
    return CallerTarget{
        .handle = plain_[random.below(plain_.size())], .address = buffer.base, .length = 1};
  return CallerTarget{.handle = handle,
                      .named = named && handle != LOCAL_SEGMENT_ID,
                      .incarnation = info.incarnation,
                      .address = buffer.base,
                      .length = std::min<std::uint64_t>(buffer.length, CallerBuffers::kBytes),
                      .of_callers = CallerBuffers::isOne(buffer)};
}

void CallerHandles::open(Random& random) {
  const std::string peer = pickPeer(random);
  if (peer.empty() || context_.isSaturated("openSegment")) return;
  const auto done = [this, &slot = plain_[random.below(plain_.size())]](const Status& status,
                                                                        SegmentID handle) {
    if (status.ok()) replace(slot, handle);
  };
  context_.engine().openSegment(peer, context_.track("openSegment", done));
}

// A named handle lists no buffer until it has been looked up.
void CallerHandles::openNamed(Random& random) {
  const std::string peer = pickPeer(random);
  SegmentID handle = LOCAL_SEGMENT_ID;
  if (peer.empty() || !context_.engine().openNamedSegment(handle, peer).ok()) return;
  replace(named_[random.below(named_.size())], handle);
  if (context_.isSaturated("refreshSegment")) return;
  context_.engine().refreshSegment(handle, context_.track("refreshSegment", [](const Status&) {}));
}

void CallerHandles::lookUp(Random& random) {
  using namespace std::chrono_literals;
  const SegmentID handle = named_[random.below(named_.size())];
  const bool reopens = random.percent(30);
  const std::string_view call = reopens ? "reopenSegment" : "refreshSegment";
  if (handle == LOCAL_SEGMENT_ID || context_.isSaturated(call)) return;
  const auto done = context_.track(call, [](const Status&) {});
  if (!reopens) return context_.engine().refreshSegment(handle, done);
  context_.engine().reopenSegment(handle, done, random.oneOf<Duration>({0s, 100us, 2ms}));
}

void CallerHandles::replace(std::atomic<SegmentID>& slot, SegmentID handle) {
  if (handle != LOCAL_SEGMENT_ID) context_.expectNew("opening a segment", handle);
  if (const SegmentID old = slot.exchange(handle); old != LOCAL_SEGMENT_ID)
    context_.expectOk("closeSegment", context_.engine().closeSegment(old));
}

}  // namespace moonquake::live
