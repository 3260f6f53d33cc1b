// When something happened, in bounded room: as it fills, near neighbours are joined and counted.
#pragma once

#include "reports/results/timeline.h"

#include <moonquake/types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace moonquake::harness {

inline double toSeconds(Duration time) { return std::chrono::duration<double>(time).count(); }

class SpanList {
 public:
  static constexpr std::size_t kCapacity = 128;

  /// Call it in order of `from`.
  void add(Duration from, Duration to);
  /// Joins neighbours until at most `size` spans are left. `size` is at least 1.
  void shrinkTo(std::size_t size);

  std::size_t size() const { return entries_.size(); }
  std::vector<reports::Span> spans() const;

 private:
  struct Entry {
    Duration from;
    Duration to;
    std::uint64_t count;
  };

  void append(const Entry& entry);

  std::vector<Entry> entries_;
  Duration gap_{0};  ///< Spans that are no further apart than this are one.
};

}  // namespace moonquake::harness
