#pragma once

#include <moonquake/engine.h>

#include <cstdint>

#include "bindings/common/bell.h"

namespace moonquake::bindings {

/// A handle on a peer, and what the peer had when it was opened. Immutable; closes the handle.
class View {
 public:
  /// Something of the peer's, beside a moment of ours. It is too close to call if the two are no
  /// further apart than the peer took to answer; a quicker answer may tell.
  enum class Age : std::uint8_t { kOlder, kTooClose, kNewer, kAbsent };
  /// After so many answers, what is still too close to call counts as older.
  static constexpr int kMostAnswers = 3;

  /// Make it as soon as the peer has answered the question of `asked`.
  View(TransferEngine& engine, SegmentID handle, TimePoint asked);
  ~View() { engine_.closeSegment(handle_); }

  View(const View&) = delete;
  View& operator=(const View&) = delete;

  SegmentID handle() const { return handle_; }
  TimePoint asked() const { return asked_; }

  bool sameProcessAs(const View& other) const {
    return info_.incarnation == other.info_.incarnation;
  }
  /// Whether the peer fenced this engine between the two.
  bool fencedSince(const View& earlier) const {
    return sameProcessAs(earlier) && info_.admission != earlier.info_.admission;
  }

  Age ageOfProcess(TimePoint moment) const { return ageOf(Duration::zero(), moment); }
  Age ageOfMemory(std::uint64_t address, TimePoint moment) const;

  /// Whether one of the requests lies only in part inside a buffer that the handle knows by now.
  bool straddledBy(const std::vector<Request>& requests) const;

 private:
  Age ageOf(Duration since, TimePoint moment) const;

  TransferEngine& engine_;
  const SegmentID handle_;
  const TimePoint asked_;
  const TimePoint answered_ = now();
  SegmentInfo info_;
};

}  // namespace moonquake::bindings
