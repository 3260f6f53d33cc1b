#include "harness/workload/slot.h"

#include <algorithm>

namespace moonquake::harness {
namespace {

constexpr std::size_t kWord = DataPattern::kWord;

std::int64_t fromData(std::size_t offset) {
  return static_cast<std::int64_t>(offset) - static_cast<std::int64_t>(Slot::kGuard);
}

}  // namespace

std::uint64_t Slot::bytesNeeded(std::uint64_t capacity) {
  return (capacity + kGuard - 1) / kGuard * kGuard + 2 * kGuard;
}

Slot::Slot(SlotContext& context, SlotLocation location, std::span<std::byte> memory,
           PatternTag background)
    : context_(context), location_(location), memory_(memory), background_(background) {}

void Slot::write(PatternTag tag, std::size_t length) {
  watch(length);
  fill(tag, kGuard, kGuard + length);
  assign(kGuard, {kGuard + length, ContentState::kExact, tag});
}

void Slot::open(ExpectedSlotWrite& delivery, PatternTag tag, std::size_t length) {
  watch(length);
  if (defined()) late_write_until_ = {};
  delivery.tag = tag;
  delivery.length = length;
  delivery.wiped = false;
  delivery.missing.reset();
  delivery.mismatch_at_completion.reset();
  delivery.previous_tags.clear();
  for (const Extent& extent : extents_) {
    if (extent.end <= kGuard) continue;
    if (extent.content != ContentState::kExact) {
      delivery.previous_tags.clear();
      break;
    }
    delivery.previous_tags.push_back(extent.tag);
    if (extent.end >= kGuard + length) break;
  }
  assign(kGuard, {kGuard + length, ContentState::kTorn});
  open_delivery_ = &delivery;
}

DestinationCheck Slot::destination(const ExpectedSlotWrite& delivery) const {
  return {context_.pattern, delivery.tag, memory_, kGuard, kGuard + delivery.length};
}

std::optional<Corruption> Slot::missing(const ExpectedSlotWrite& delivery) const {
  if (delivery.wiped) return delivery.missing;
  auto corruption = compare(delivery.tag, kGuard, kGuard + delivery.length);
  if (const auto& seen = delivery.mismatch_at_completion; seen && !corruption) {
    corruption = {location_, fromData(seen->offset), delivery.tag, seen->found};
  }
  if (corruption && corruption->found && !delivery.previous_tags.empty()) {
    corruption->written_since_submit =
        std::ranges::count(delivery.previous_tags, *corruption->found) == 0;
  }
  return corruption;
}

void Slot::close(ExpectedSlotWrite& delivery, bool arrived) {
  if (delivery.wiped) return;
  open_delivery_ = nullptr;
  const std::size_t end = kGuard + delivery.length;
  if (arrived) {
    assign(kGuard, {end, ContentState::kExact, delivery.tag});
  } else {
    verify(kGuard, end, false);
  }
  verify(0, kGuard, true);
  verify(end, end + kGuard, true);
}

void Slot::allowLateWrite(std::size_t length) {
  watch(length);
  assign(kGuard, {kGuard + length, ContentState::kTorn});
}

void Slot::allowLateWriteUntil(TimePoint time) {
  late_write_until_ = std::max(late_write_until_, time);
}

void Slot::reclaimUndefined(PatternTag tag, TimePoint now) {
  if (open_delivery_ != nullptr || now < late_write_until_) return;
  verify();
  std::size_t begin = firstOwnByte();
  for (Extent& extent : extents_) {
    if (extent.content == ContentState::kTorn) {
      fill(tag, begin, extent.end);
      extent = {extent.end, ContentState::kExact, tag};
    }
    begin = extent.end;
  }
}

void Slot::stopWatching(std::size_t length) {
  assign(kGuard, {kGuard + length, ContentState::kUnknown});
}

bool Slot::defined() const {
  return std::ranges::all_of(
      extents_, [](const Extent& extent) { return extent.content == ContentState::kExact; });
}

void Slot::wipe(PatternTag background) {
  if (open_delivery_ != nullptr) {
    open_delivery_->missing = missing(*open_delivery_);
    open_delivery_->wiped = true;
    open_delivery_ = nullptr;
  }
  verify();
  background_ = background;
  if (extents_.empty()) return;
  extents_ = {{watched(), ContentState::kExact, background}};
  fill(background, firstOwnByte(), watched());
}

void Slot::watch(std::size_t length) {
  verify(0, length + 2 * kGuard, false);
  const std::size_t begin = watched();
  const std::size_t end = std::min<std::size_t>(bytesNeeded(length), memory_.size());
  if (end <= begin) return;
  fill(background_, begin, end);
  context_.bytes_in_use += end - begin;
  assign(begin, {end, ContentState::kExact, background_});
}

void Slot::fill(PatternTag tag, std::size_t begin, std::size_t end) {
  context_.memory.fill(location_.node, context_.pattern, tag, memory_, begin, end);
}

std::size_t Slot::mismatch(PatternTag tag, std::size_t begin, std::size_t end) const {
  return context_.memory.mismatch(location_.node, context_.pattern, tag, memory_, begin, end);
}

std::optional<std::uint64_t> Slot::word(std::size_t offset) const {
  const std::size_t start = offset / kWord * kWord;
  if (start + kWord > memory_.size()) return std::nullopt;
  return context_.memory.word(location_.node, memory_.data() + start);
}

std::optional<PatternTag> Slot::identify(std::size_t offset) const {
  const auto found = word(offset);
  return found ? context_.pattern.identify(*found, offset, 0) : std::nullopt;
}

void Slot::assign(std::size_t begin, Extent extent) {
  auto first = std::ranges::upper_bound(extents_, begin, {}, &Extent::end);
  const std::size_t first_begins =
      first == extents_.begin() ? firstOwnByte() : std::prev(first)->end;
  if (first_begins < begin) {
    first = std::next(extents_.insert(first, {begin, first->content, first->tag}));
  }
  const auto last = std::ranges::upper_bound(first, extents_.end(), extent.end, {}, &Extent::end);
  extents_.insert(extents_.erase(first, last), extent);
}

void Slot::verify(std::size_t begin, std::size_t end, bool adjacent) {
  begin = std::max(begin, firstOwnByte());
  if (begin >= end) return;
  for (Extent& extent : extents_) {
    if (extent.end <= begin) continue;
    const std::size_t stop = std::min(extent.end, end);
    std::optional<Corruption> corruption;
    if (extent.content == ContentState::kExact) corruption = compare(extent.tag, begin, stop);
    if (extent.content == ContentState::kTorn) corruption = checkTornRange(begin, stop);
    if (corruption) {
      extent.content = ContentState::kUnknown;
      corruption->adjacent = adjacent;
      context_.history.publish(&RunObserver::onCorruption, *corruption);
    }
    if (stop == end) return;
    begin = stop;
  }
}

std::optional<Corruption> Slot::compare(PatternTag tag, std::size_t begin, std::size_t end) const {
  const std::size_t wrong = mismatch(tag, begin, end);
  if (wrong == end) return std::nullopt;
  Corruption corruption{.location = location_, .offset = fromData(wrong), .expected = tag};
  identifySource(corruption, wrong);
  return corruption;
}

// A torn range may hold anything, except a pattern that the engine could have read only after it
// had lost the right to read that memory.
std::optional<Corruption> Slot::checkTornRange(std::size_t begin, std::size_t end) const {
  for (std::size_t at = (begin + kWord - 1) / kWord * kWord; at + kWord <= end;) {
    const auto found = identify(at);
    if (!found) {
      at += kWord;
      continue;
    }
    const bool scrub = found->kind == PatternTag::Kind::kScrub;
    if (found->kind == PatternTag::Kind::kPoison || (scrub && location_.on_target)) {
      return Corruption{.location = location_, .offset = fromData(at), .found = found};
    }
    at = mismatch(*found, at, end) / kWord * kWord;
  }
  return std::nullopt;
}

// The first wrong word may be partly correct, so the next word is tried too, and then other source
// offsets.
void Slot::identifySource(Corruption& corruption, std::size_t offset) const {
  for (const std::size_t at : {offset, offset + kWord}) {
    const auto found = identify(at);
    if (!found) continue;
    if (found != corruption.expected) corruption.found = found;
    return;
  }
  const auto next = word(offset + kWord);
  if (!next) return;
  const auto here = static_cast<std::int64_t>((offset + kWord) / kWord * kWord);
  for (std::size_t meant = 0; meant < watched(); meant += kWord) {
    const std::int64_t shift = here - static_cast<std::int64_t>(meant);
    const auto found = context_.pattern.identify(*next, offset + kWord, shift);
    // This many tries would eventually decode some tag by chance, but hardly a payload of this flow
    // pair.
    if (found && found->kind == PatternTag::Kind::kPayload && found->owner == location_.flow_pair) {
      corruption.found = found;
      corruption.shift = shift;
      return;
    }
  }
}

}  // namespace moonquake::harness
