// How far a campaign has got: a bar on a terminal, and elsewhere a plain line now and then.
#pragma once

#include <moonquake/types.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace moonquake::cli {

class Progress {
 public:
  /// It ends at `total` runs, unless that is 0, or at `limit` if that comes first.
  Progress(std::FILE* stream, std::uint64_t total, bool enabled, Duration limit = Duration::max());
  ~Progress() { clear(); }

  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Call it as often as you like; it prints only when it is time to.
  void show(std::uint64_t done, std::uint64_t failed, Duration elapsed);
  /// Takes the bar away, so that other text can be printed. `show` brings it back.
  void clear();

 private:
  double shareDone(std::uint64_t done, Duration elapsed) const;
  std::string figures(std::uint64_t done, std::uint64_t failed, Duration elapsed) const;
  void drawBar(double share, const std::string& figures);

  std::FILE* stream_;
  std::uint64_t total_;
  Duration limit_;
  bool enabled_;
  bool on_terminal_;
  bool drawn_ = false;
  Duration shown_at_{0};
};

}  // namespace moonquake::cli
