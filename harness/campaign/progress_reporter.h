// Shows a campaign's progress: as a bar on a terminal, and otherwise as an occasional plain line.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace moonquake::campaign {

class ProgressReporter {
 public:
  /// The campaign ends after `total` runs (0 means no such limit) or after `limit`, whichever comes
  /// first.
  ProgressReporter(std::FILE* stream, std::uint64_t total, bool enabled,
                   Duration limit = Duration::max());
  ~ProgressReporter() { clear(); }

  ProgressReporter(const ProgressReporter&) = delete;
  ProgressReporter& operator=(const ProgressReporter&) = delete;

  /// Output is rate-limited, so this may be called at any frequency.
  void show(std::uint64_t done, std::uint64_t failed, Duration elapsed);
  /// Erases the bar, so that other text can be printed. `show` draws it again.
  void clear();

 private:
  double fractionDone(std::uint64_t done, Duration elapsed) const;
  std::string statusText(std::uint64_t done, std::uint64_t failed, Duration elapsed) const;
  void drawBar(double fraction, const std::string& status);

  std::FILE* stream_;
  std::uint64_t total_;
  Duration limit_;
  bool enabled_;
  bool on_terminal_;
  bool drawn_ = false;
  Duration shown_at_{0};
};

}  // namespace moonquake::campaign
