// The last lines of a run's timeline, in memory that a forked child shares with its parent, so that
// they outlast a crash. One process adds; the other reads once that one has ended.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moonquake::cli {

class EventRing {
 public:
  EventRing();
  ~EventRing();

  EventRing(const EventRing&) = delete;
  EventRing& operator=(const EventRing&) = delete;

  /// A long line is cut.
  void add(std::string_view line);
  /// Oldest first.
  std::vector<std::string> lines() const;

 private:
  struct Shared;
  Shared* shared_;
};

}  // namespace moonquake::cli
