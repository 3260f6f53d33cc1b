#include "harness/run/bounded_span_list.h"

#include <algorithm>
#include <utility>

namespace moonquake::harness {

void SpanList::add(Duration from, Duration to) {
  append({from, to, 1});
  shrinkTo(kCapacity);
}

void SpanList::shrinkTo(std::size_t size) {
  while (entries_.size() > size) {
    gap_ = std::max<Duration>(2 * gap_, std::chrono::microseconds(1));
    for (const Entry& entry : std::exchange(entries_, {})) append(entry);
  }
}

void SpanList::append(const Entry& entry) {
  if (entries_.empty() || entry.from - entries_.back().to > gap_) return entries_.push_back(entry);
  entries_.back().to = std::max(entries_.back().to, entry.to);
  entries_.back().count += entry.count;
}

std::vector<reports::Span> SpanList::spans() const {
  std::vector<reports::Span> spans;
  spans.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    spans.push_back({toSeconds(entry.from), toSeconds(entry.to), entry.count});
  }
  return spans;
}

}  // namespace moonquake::harness
