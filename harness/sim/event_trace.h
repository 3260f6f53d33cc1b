// A fingerprint of everything that happens in a simulation, and on request the same as text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "harness/sim/event_scheduler.h"

namespace moonquake::sim {

class Trace {
 public:
  using Sink = std::function<void(std::string_view line)>;

  explicit Trace(const Scheduler& scheduler);
  ~Trace();

  /// Records that `what` happened to `who` now. Pass nothing that differs between builds or runs:
  /// no address, no payload byte, and no text that quotes either.
  void add(std::string_view who, std::string_view what,
           std::initializer_list<std::uint64_t> values = {});

  /// Of all that has been added so far. Neither asking nor a sink changes it.
  std::uint64_t hash() const;

  /// From now on each event also goes to `sink`, as one line with no newline:
  /// "0.000012345 decode stream.read 3 4096".
  void writeTo(Sink sink) { sink_ = std::move(sink); }

 private:
  class Hasher;

  void writeLine(std::string_view who, std::string_view what,
                 std::initializer_list<std::uint64_t> values) const;

  const Scheduler& scheduler_;
  std::unique_ptr<Hasher> hasher_;
  Sink sink_;
};

}  // namespace moonquake::sim
