#pragma once

#include <moonquake/env.h>

#include <algorithm>
#include <cstddef>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace moonquake {

/// The bytes that faults are keeping in one direction of a stream, in pieces that each have a time.
/// Pieces leave in order, so one waits for those before it.
class DelayBuffer {
 public:
  bool empty() const { return pieces_.empty(); }
  std::size_t room() const { return kCapacity - size_; }

  /// At least one byte, and at most `room`.
  void push(std::vector<std::byte> bytes, TimePoint due) {
    size_ += bytes.size();
    pieces_.push_back({std::move(bytes), due});
  }

  /// When the first piece may leave.
  std::optional<TimePoint> due() const {
    return empty() ? std::nullopt : std::optional(pieces_.front().due);
  }

  /// What is left of the first piece, or nothing if that is not due.
  std::span<const std::byte> front(TimePoint now) const {
    if (empty() || pieces_.front().due > now) return {};
    return std::span(pieces_.front().bytes).subspan(offset_);
  }

  /// No more than `front` gave.
  void consume(std::size_t bytes) {
    size_ -= bytes;
    offset_ += bytes;
    if (offset_ < pieces_.front().bytes.size()) return;
    pieces_.pop_front();
    offset_ = 0;
  }

  /// Moves what is due into `buffer`, as far as it fits, and says how much that was.
  std::size_t take(std::span<std::byte> buffer, TimePoint now) {
    std::size_t taken = 0;
    while (const std::size_t part = std::min(front(now).size(), buffer.size() - taken)) {
      std::copy_n(front(now).data(), part, buffer.data() + taken);
      consume(part);
      taken += part;
    }
    return taken;
  }

 private:
  static constexpr std::size_t kCapacity = std::size_t{512} << 10;

  struct Piece {
    std::vector<std::byte> bytes;
    TimePoint due;
  };

  std::list<Piece> pieces_;
  std::size_t offset_ = 0;  ///< Into the first piece.
  std::size_t size_ = 0;
};

}  // namespace moonquake
