#include "bindings/common/view.h"

#include <algorithm>

namespace moonquake::bindings {
namespace {

/// The first buffer that ends after `address`.
auto firstEndingAfter(const SegmentInfo& info, std::uint64_t address) {
  return std::ranges::partition_point(info.buffers, [address](const SegmentInfo::Buffer& buffer) {
    return buffer.base <= address && address - buffer.base >= buffer.length;
  });
}

}  // namespace

View::View(TransferEngine& engine, SegmentID handle, TimePoint asked)
    : engine_(engine), handle_(handle), asked_(asked) {
  if (handle != LOCAL_SEGMENT_ID) engine.getSegmentInfo(handle, info_);
}

View::Age View::ageOf(Duration since, TimePoint moment) const {
  // The peer took the age between `asked_` and `answered_`. No two clocks are compared, only
  // lengths of time.
  const Duration age = std::max(info_.uptime, Duration::zero()) - std::max(since, Duration::zero());
  if (age < asked_ - moment) return Age::kNewer;
  return age < answered_ - moment ? Age::kTooClose : Age::kOlder;
}

View::Age View::ageOfMemory(std::uint64_t address, TimePoint moment) const {
  if (info_.uptime == Duration::max()) return Age::kOlder;  // It is no other process.
  const auto buffer = firstEndingAfter(info_, address);
  if (buffer == info_.buffers.end() || buffer->base > address) return Age::kAbsent;
  return ageOf(buffer->since, moment);
}

bool View::straddledBy(const std::vector<Request>& requests) const {
  SegmentInfo known;
  engine_.getSegmentInfo(handle_, known);
  return std::ranges::any_of(requests, [&known](const Request& request) {
    const std::uint64_t start = request.target_offset;
    const auto buffer = firstEndingAfter(known, start);
    if (buffer == known.buffers.end()) return false;
    if (buffer->base > start) return buffer->base - start < request.length;
    return buffer->length - (start - buffer->base) < request.length;
  });
}

}  // namespace moonquake::bindings
