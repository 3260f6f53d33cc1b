#include "harness/workload/slot.h"

#include <algorithm>

namespace moonquake::harness {
namespace {

constexpr std::size_t kWord = Pattern::kWord;

std::int64_t fromData(std::size_t offset) {
  return static_cast<std::int64_t>(offset) - static_cast<std::int64_t>(Slot::kGuard);
}

}  // namespace

std::uint64_t Slot::footprint(std::uint64_t capacity) {
  return (capacity + kGuard - 1) / kGuard * kGuard + 2 * kGuard;
}

Slot::Slot(SlotContext& context, Place place, std::span<std::byte> memory, Stamp background)
    : context_(context), place_(place), memory_(memory), background_(background) {}

void Slot::write(Stamp stamp, std::size_t length) {
  watch(length);
  fill(stamp, kGuard, kGuard + length);
  assign(kGuard, {kGuard + length, Content::kExact, stamp});
}

void Slot::open(Delivery& delivery, Stamp stamp, std::size_t length) {
  watch(length);
  if (defined()) late_write_until_ = {};
  delivery.stamp = stamp;
  delivery.length = length;
  delivery.sealed = false;
  delivery.missing.reset();
  delivery.glimpse.reset();
  delivery.displaced.clear();
  for (const Extent& extent : extents_) {
    if (extent.end <= kGuard) continue;
    if (extent.content != Content::kExact) {
      delivery.displaced.clear();
      break;
    }
    delivery.displaced.push_back(extent.stamp);
    if (extent.end >= kGuard + length) break;
  }
  assign(kGuard, {kGuard + length, Content::kTorn});
  awaited_ = &delivery;
}

Destination Slot::destination(const Delivery& delivery) const {
  return {context_.pattern, delivery.stamp, memory_, kGuard, kGuard + delivery.length};
}

std::optional<Damage> Slot::missing(const Delivery& delivery) const {
  if (delivery.sealed) return delivery.missing;
  auto damage = compare(delivery.stamp, kGuard, kGuard + delivery.length);
  if (const auto& glimpse = delivery.glimpse; glimpse && !damage) {
    damage = {place_, fromData(glimpse->offset), delivery.stamp, glimpse->found};
  }
  if (damage && damage->found && !delivery.displaced.empty()) {
    damage->intruder = std::ranges::count(delivery.displaced, *damage->found) == 0;
  }
  return damage;
}

void Slot::close(Delivery& delivery, bool arrived) {
  if (delivery.sealed) return;
  awaited_ = nullptr;
  const std::size_t end = kGuard + delivery.length;
  if (arrived) {
    assign(kGuard, {end, Content::kExact, delivery.stamp});
  } else {
    audit(kGuard, end, false);
  }
  audit(0, kGuard, true);
  audit(end, end + kGuard, true);
}

void Slot::allowLateWriteUntil(TimePoint time) {
  late_write_until_ = std::max(late_write_until_, time);
}

void Slot::reclaimUndefined(Stamp stamp, TimePoint now) {
  if (awaited_ != nullptr || now < late_write_until_) return;
  audit();
  std::size_t begin = floor();
  for (Extent& extent : extents_) {
    if (extent.content == Content::kTorn) {
      fill(stamp, begin, extent.end);
      extent = {extent.end, Content::kExact, stamp};
    }
    begin = extent.end;
  }
}

void Slot::disregard(std::size_t length) { assign(kGuard, {kGuard + length, Content::kUnknown}); }

bool Slot::defined() const {
  return std::ranges::all_of(
      extents_, [](const Extent& extent) { return extent.content == Content::kExact; });
}

void Slot::wipe(Stamp background) {
  if (awaited_ != nullptr) {
    awaited_->missing = missing(*awaited_);
    awaited_->sealed = true;
    awaited_ = nullptr;
  }
  audit();
  background_ = background;
  if (extents_.empty()) return;
  extents_ = {{watched(), Content::kExact, background}};
  fill(background, floor(), watched());
}

void Slot::watch(std::size_t length) {
  audit(0, length + 2 * kGuard, false);
  const std::size_t begin = watched();
  const std::size_t end = std::min<std::size_t>(footprint(length), memory_.size());
  if (end <= begin) return;
  fill(background_, begin, end);
  context_.bytes_in_use += end - begin;
  assign(begin, {end, Content::kExact, background_});
}

void Slot::fill(Stamp stamp, std::size_t begin, std::size_t end) {
  context_.memory.fill(place_.node, context_.pattern, stamp, memory_, begin, end);
}

std::size_t Slot::mismatch(Stamp stamp, std::size_t begin, std::size_t end) const {
  return context_.memory.mismatch(place_.node, context_.pattern, stamp, memory_, begin, end);
}

std::optional<std::uint64_t> Slot::word(std::size_t offset) const {
  const std::size_t start = offset / kWord * kWord;
  if (start + kWord > memory_.size()) return std::nullopt;
  return context_.memory.word(place_.node, memory_.data() + start);
}

std::optional<Stamp> Slot::identify(std::size_t offset) const {
  const auto found = word(offset);
  return found ? context_.pattern.identify(*found, offset, 0) : std::nullopt;
}

void Slot::assign(std::size_t begin, Extent extent) {
  auto first = std::ranges::upper_bound(extents_, begin, {}, &Extent::end);
  const std::size_t first_begins = first == extents_.begin() ? floor() : std::prev(first)->end;
  if (first_begins < begin) {
    first = std::next(extents_.insert(first, {begin, first->content, first->stamp}));
  }
  const auto last = std::ranges::upper_bound(first, extents_.end(), extent.end, {}, &Extent::end);
  extents_.insert(extents_.erase(first, last), extent);
}

void Slot::audit(std::size_t begin, std::size_t end, bool beside) {
  begin = std::max(begin, floor());
  if (begin >= end) return;
  for (Extent& extent : extents_) {
    if (extent.end <= begin) continue;
    const std::size_t stop = std::min(extent.end, end);
    std::optional<Damage> damage;
    if (extent.content == Content::kExact) damage = compare(extent.stamp, begin, stop);
    if (extent.content == Content::kTorn) damage = searchTorn(begin, stop);
    if (damage) {
      extent.content = Content::kUnknown;
      damage->beside = beside;
      context_.history.tell(&Witness::damaged, *damage);
    }
    if (stop == end) return;
    begin = stop;
  }
}

std::optional<Damage> Slot::compare(Stamp stamp, std::size_t begin, std::size_t end) const {
  const std::size_t wrong = mismatch(stamp, begin, end);
  if (wrong == end) return std::nullopt;
  Damage damage{.place = place_, .offset = fromData(wrong), .expected = stamp};
  nameSource(damage, wrong);
  return damage;
}

// A torn range may hold anything, except what could be read only after leave to read had ended.
std::optional<Damage> Slot::searchTorn(std::size_t begin, std::size_t end) const {
  for (std::size_t at = (begin + kWord - 1) / kWord * kWord; at + kWord <= end;) {
    const auto found = identify(at);
    if (!found) {
      at += kWord;
      continue;
    }
    const bool scrub = found->kind == Stamp::Kind::kScrub;
    if (found->kind == Stamp::Kind::kPoison || (scrub && place_.served)) {
      return Damage{.place = place_, .offset = fromData(at), .found = found};
    }
    at = mismatch(*found, at, end) / kWord * kWord;
  }
  return std::nullopt;
}

// The first wrong word may be part right, so the next is tried too; then other offsets.
void Slot::nameSource(Damage& damage, std::size_t offset) const {
  for (const std::size_t at : {offset, offset + kWord}) {
    const auto found = identify(at);
    if (!found) continue;
    if (found != damage.expected) damage.found = found;
    return;
  }
  const auto next = word(offset + kWord);
  if (!next) return;
  const auto here = static_cast<std::int64_t>((offset + kWord) / kWord * kWord);
  for (std::size_t meant = 0; meant < watched(); meant += kWord) {
    const std::int64_t shift = here - static_cast<std::int64_t>(meant);
    const auto found = context_.pattern.identify(*next, offset + kWord, shift);
    // So many tries would in the end find a stamp by chance, but hardly one of this lane.
    if (found && found->kind == Stamp::Kind::kPayload && found->owner == place_.lane) {
      damage.found = found;
      damage.shift = shift;
      return;
    }
  }
}

}  // namespace moonquake::harness
