// Keeps a hash of every event in a simulation and, on request, also writes the events as text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "harness/sim/event_scheduler.h"

namespace moonquake::sim {

class EventTrace {
 public:
  using Sink = std::function<void(std::string_view line)>;

  explicit EventTrace(const EventScheduler& scheduler);
  ~EventTrace();

  /// Records that `event` happened at `source` now. Pass nothing that differs between builds or
  /// runs: no address, no payload byte, and no text that contains either.
  void add(std::string_view source, std::string_view event,
           std::initializer_list<std::uint64_t> values = {});

  /// Returns the hash of all events so far. Neither this call nor a sink affects the hash.
  std::uint64_t hash() const;

  /// From now on, each event is also passed to `sink` as one line without a newline, such as
  /// "0.000012345 decode stream.read 3 4096".
  void writeTo(Sink sink) { sink_ = std::move(sink); }

 private:
  class Hasher;

  void writeLine(std::string_view source, std::string_view event,
                 std::initializer_list<std::uint64_t> values) const;

  const EventScheduler& scheduler_;
  std::unique_ptr<Hasher> hasher_;
  Sink sink_;
};

}  // namespace moonquake::sim
