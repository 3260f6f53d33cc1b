#include "harness/sim/event_trace.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <string>

namespace moonquake::sim {

// Gathers fields into blocks, since one xxHash call for each field would cost more than the rest of
// an event. The hash of each block seeds the next.
class EventTrace::Hasher {
 public:
  void add(const void* data, std::size_t size) {
    if (size > block_.size() - used_) {
      chained_ = XXH3_64bits_withSeed(data, size, hash());
      used_ = 0;
    } else if (size > 0) {
      std::memcpy(block_.data() + used_, data, size);
      used_ += size;
    }
  }

  std::uint64_t hash() const { return XXH3_64bits_withSeed(block_.data(), used_, chained_); }

 private:
  std::uint64_t chained_ = 0;
  std::size_t used_ = 0;
  std::array<std::byte, 8192> block_{};
};

EventTrace::EventTrace(const EventScheduler& scheduler)
    : scheduler_(scheduler), hasher_(std::make_unique<Hasher>()) {}

EventTrace::~EventTrace() = default;

void EventTrace::add(std::string_view source, std::string_view event,
                     std::initializer_list<std::uint64_t> values) {
  // The lengths come first, so that two different events never give the same bytes.
  const std::array<std::uint64_t, 2> head = {
      static_cast<std::uint64_t>(scheduler_.now().time_since_epoch().count()),
      source.size() << 40 | event.size() << 16 | values.size()};
  hasher_->add(head.data(), sizeof head);
  hasher_->add(source.data(), source.size());
  hasher_->add(event.data(), event.size());
  hasher_->add(values.begin(), values.size() * sizeof(std::uint64_t));
  if (sink_) writeLine(source, event, values);
}

std::uint64_t EventTrace::hash() const { return hasher_->hash(); }

void EventTrace::writeLine(std::string_view source, std::string_view event,
                           std::initializer_list<std::uint64_t> values) const {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const std::int64_t time = scheduler_.now().time_since_epoch().count();
  std::string line = fmt::format("{}.{:09} {} {}", time / kSecond, time % kSecond, source, event);
  for (const std::uint64_t value : values) line += fmt::format(" {}", value);
  sink_(line);
}

}  // namespace moonquake::sim
