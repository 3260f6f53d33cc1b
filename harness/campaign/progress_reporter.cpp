#include "harness/campaign/progress_reporter.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "harness/campaign/console.h"

namespace moonquake::campaign {
namespace {

constexpr Duration kBarPeriod = std::chrono::milliseconds(100);
constexpr Duration kLinePeriod = std::chrono::seconds(30);
constexpr std::size_t kBarWidth = 24;
constexpr const char* kEraseLine = "\r\x1b[K";

std::string clockText(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressReporter::ProgressReporter(std::FILE* stream, std::uint64_t total, bool enabled,
                                   Duration limit)
    : stream_(stream),
      total_(total),
      limit_(limit),
      enabled_(enabled),
      on_terminal_(isatty(fileno(stream)) != 0) {}

void ProgressReporter::show(std::uint64_t done, std::uint64_t failed, Duration elapsed) {
  if (!enabled_ || elapsed - shown_at_ < (on_terminal_ ? kBarPeriod : kLinePeriod)) return;
  shown_at_ = elapsed;
  if (on_terminal_) {
    drawBar(fractionDone(done, elapsed), statusText(done, failed, elapsed));
  } else {
    print(stream_, statusText(done, failed, elapsed) + "\n");
  }
}

void ProgressReporter::clear() {
  if (!drawn_) return;
  drawn_ = false;
  std::fputs(kEraseLine, stream_);
  std::fflush(stream_);
}

double ProgressReporter::fractionDone(std::uint64_t done, Duration elapsed) const {
  const double of_runs = total_ > 0 ? static_cast<double>(done) / total_ : 0;
  const double of_time = limit_ < Duration::max() ? 1.0 * elapsed / limit_ : 0;
  return std::min(std::max(of_runs, of_time), 1.0);
}

std::string ProgressReporter::statusText(std::uint64_t done, std::uint64_t failed,
                                         Duration elapsed) const {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  std::string text = fmt::format("{}{} runs in {}", done,
                                 total_ > 0 ? fmt::format("/{}", total_) : "", clockText(seconds));
  if (failed > 0) text += fmt::format(", {} failed", failed);
  if (const double fraction = fractionDone(done, elapsed); fraction > 0) {
    text += fmt::format(", about {} left", clockText(seconds / fraction - seconds));
  }
  return text;
}

void ProgressReporter::drawBar(double fraction, const std::string& status) {
  std::string line =
      fmt::format("[{:<{}}] {}", std::string(static_cast<std::size_t>(kBarWidth * fraction), '='),
                  kBarWidth, status);
  // A line that wraps cannot be erased.
  winsize window{};
  ioctl(fileno(stream_), TIOCGWINSZ, &window);
  if (window.ws_col > 0 && line.size() >= window.ws_col) line.resize(window.ws_col - 1);
  std::fputs((kEraseLine + line).c_str(), stream_);
  std::fflush(stream_);
  drawn_ = true;
}

}  // namespace moonquake::campaign
