// Recognises gdb's backtraces, of one thread or of all threads.
#include <optional>

#include "reports/triage/shapes/common.h"

namespace moonquake::reports::gdb_shape {
namespace {

constexpr std::size_t kMaxFrameBytes = 8 << 10;

const Regex kSignal(R"((?:Thread (\d+) .*)?(?:received|terminated with) signal SIG([A-Z]+),)");
const Regex kCurrent(R"(\[Current thread is (\d+) )");
const Regex kThread(R"(^\s*Thread (\d+) \((?:Thread|LWP|process) )");
const Regex kFrame(R"((?:^|\s)#(?:(\d) |(\d\d+)) (?:0x[[:xdigit:]]+ in )?(\S.*))");
const Regex kWrapped(R"(^ {2,}(?:at \S+:\d+$|from /|\(|[\w@]+=))");
const Regex kLocation(R"(\) +(?:at|from) (\S[^()]*)$)");
const Regex kAbort(R"(^(?:__GI_)?abort )");
const Regex kWaiting(R"(^\S*(?:futex|wait|poll|sleep|select|pause|lll_lock)\S* )");

class GdbBacktraceParser : public ReportParser {
 public:
  GdbBacktraceParser(ProcessLog& process, std::string_view line)
      : process_(process), sighting_(process.newSighting("")) {
    const RegexMatch signal = kSignal.find(line);
    if (!signal[1].empty()) signalled_thread_ = parseNumber(signal[1]);
    signal_ = truncateUtf8(signal[2], 8);
    if (signal) sighting_.addToExcerpt(line);
  }

  LineResult parseLine(const LogLine& line) override {
    if (line.has_marker && kSignal.foundIn(line.text)) return LineResult::kIgnoredAndEnded;
    if (const RegexMatch frame = kFrame.find(line.text)) {
      const std::uint64_t number = parseNumber(frame[1].empty() ? frame[2] : frame[1]);
      if (number != 0 && number != next_frame_) return LineResult::kIgnored;
      endFrame();
      if (number == 0) beginThread();
      next_frame_ = number + 1;
      frame_ = truncateUtf8(frame[3], kMaxFrameBytes);
    } else if (!frame_.empty() && frame_.size() < kMaxFrameBytes && kWrapped.foundIn(line.text)) {
      frame_.append(" ").append(trimmed(line.text));
    } else if (const RegexMatch thread = kThread.find(line.text)) {
      thread_number_ = parseNumber(thread[1]);
      return LineResult::kConsumed;
    } else {
      const RegexMatch current = kCurrent.find(line.text);
      if (current) signalled_thread_ = parseNumber(current[1]);
      return LineResult::kIgnored;
    }
    thread_->lines.addToExcerpt(line.text);
    return LineResult::kConsumed;
  }

  void finish(ProcessLog& process) override {
    endFrame();
    beginThread();
    const ThreadBacktrace& thread = culprit_ ? *culprit_ : *thread_;
    sighting_.addToExcerpt(thread.lines.failure.excerpt);
    if (thread.in_signal_handler) {
      signal_ = "";  // The signal that gdb saw is only how the handler ended the process.
    } else if (signal_.empty() && thread.waits) {
      signal_ = "INT";
    }
    describeSignal(sighting_, thread.aborts ? "ABRT" : signal_, thread.stack);
    process.add(std::move(sighting_));
  }

 private:
  struct ThreadBacktrace {
    StackTrace stack;
    FailureSighting lines;
    bool signalled = false;
    bool in_signal_handler = false;
    bool aborts = false;
    bool waits = false;

    int priority() const { return in_signal_handler ? 3 : aborts ? 2 : signalled ? 1 : 0; }
  };

  void beginThread() {
    if (thread_ && (!culprit_ || thread_->priority() > culprit_->priority())) culprit_ = thread_;
    thread_ = {.stack = process_.newStack(), .signalled = thread_number_ == signalled_thread_};
  }

  void endFrame() {
    if (frame_.empty()) return;
    if (frame_.starts_with("<signal handler called>")) {
      thread_->stack.clear();
      thread_->in_signal_handler = true;
      thread_->aborts = false;
    } else {
      thread_->aborts = thread_->aborts || kAbort.foundIn(frame_);
      thread_->waits =
          thread_->waits || (!thread_->stack.hasOwnFrames() && kWaiting.foundIn(frame_));
      thread_->stack.add(frame_, kLocation.find(frame_)[1]);
    }
    frame_.clear();
  }

  ProcessLog& process_;
  FailureSighting sighting_;
  std::string signal_;
  std::uint64_t signalled_thread_ = 1;
  std::uint64_t thread_number_ = 1;
  std::uint64_t next_frame_ = 0;
  std::string frame_;
  std::optional<ThreadBacktrace> thread_;
  std::optional<ThreadBacktrace> culprit_;
};

bool begin(std::string_view line, ProcessLog& process) {
  auto report = std::make_unique<GdbBacktraceParser>(process, line);
  if (!kSignal.foundIn(line) && report->parseLine({line}) != ReportParser::LineResult::kConsumed)
    return false;
  process.openReport(std::move(report));
  return true;
}

}  // namespace

LogShape shape() {
  return {R"((?:received|terminated with) signal SIG[A-Z]+,|#0  (?:0x[[:xdigit:]]+ in |\S+ \())"
          R"(|Thread \d+ \((?:Thread|LWP) )",
          begin};
}

}  // namespace moonquake::reports::gdb_shape
